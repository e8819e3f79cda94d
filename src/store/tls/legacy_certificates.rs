//! What libpq accepts and rustls does not: X.509 version 1 certificates, and a host that is named only
//! in the subject. The commands in PostgreSQL's own manual make such certificates.

use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, DigitallySignedStruct, Error};
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_CE_SUBJECT_ALT_NAME};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

pub struct Parsed(Certificate);

impl Parsed {
    pub fn of(certificate: &CertificateDer) -> Option<Self> {
        Certificate::from_der(certificate).ok().map(Self)
    }

    pub fn of_version_1(certificate: &CertificateDer) -> Option<Self> {
        Self::of(certificate).filter(|parsed| parsed.0.tbs_certificate.version == Version::V1)
    }

    /// Only a root that the user has named can vouch for it, and only directly.
    pub fn check_issuer(
        &self,
        roots: &[CertificateDer],
        now: UnixTime,
        all: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let Certificate { tbs_certificate: own, signature_algorithm, signature } = &self.0;
        let valid =
            own.validity.not_before.to_unix_duration().as_secs()..=own.validity.not_after.to_unix_duration().as_secs();
        if !valid.contains(&now.as_secs()) {
            return Err(CertificateError::Expired.into());
        }
        let (signed, algorithm) =
            (own.to_der().map_err(bad_encoding)?, signature_algorithm.to_der().map_err(bad_encoding)?);
        let fitting: Vec<_> =
            all.all.iter().copied().filter(|each| algorithm.ends_with(&each.signature_alg_id())).collect();
        let mut issuers = roots.iter().filter_map(Self::of).filter(|root| root.0.tbs_certificate.subject == own.issuer);
        match issuers.any(|root| root.has_signed(&fitting, &signed, signature.raw_bytes())) {
            true => Ok(()),
            false => Err(CertificateError::UnknownIssuer.into()),
        }
    }

    /// The common name counts only in a certificate that has no alternative names.
    pub fn has_common_name(&self, host: &ServerName) -> bool {
        let (own, host) = (&self.0.tbs_certificate, host.to_str());
        let matches = |name: &[u8]| match (name.strip_prefix(b"*."), host.split_once('.')) {
            (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
            _ => name.eq_ignore_ascii_case(host.as_bytes()),
        };
        let mut names = own.subject.0.iter().flat_map(|part| part.0.iter()).filter(|each| each.oid == COMMON_NAME);
        own.extensions.iter().flatten().all(|extension| extension.extn_id != ID_CE_SUBJECT_ALT_NAME)
            && names.next().is_some_and(|name| matches(name.value.value()))
    }

    pub fn check_tls12_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        all: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let fitting =
            all.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme).map_or(&[][..], |(_, fitting)| fitting);
        if self.has_signed(fitting, message, signed.signature()) {
            Ok(())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    pub fn check_tls13_signature(
        &self,
        message: &[u8],
        signed: &DigitallySignedStruct,
        all: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let key = self.0.tbs_certificate.subject_public_key_info.to_der().map_err(bad_encoding)?;
        verify_tls13_signature_with_raw_key(message, &SubjectPublicKeyInfoDer::from(key), signed, all).map(drop)
    }

    fn has_signed(&self, algorithms: &[&dyn SignatureVerificationAlgorithm], message: &[u8], signature: &[u8]) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let kind = key.algorithm.to_der().unwrap_or_default();
        let mut fitting = algorithms.iter().filter(|algorithm| kind.ends_with(&algorithm.public_key_alg_id()));
        fitting
            .any(|algorithm| algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok())
    }
}

fn bad_encoding(_: x509_cert::der::Error) -> Error {
    CertificateError::BadEncoding.into()
}
