//! Hashes of JSON that do not depend on how the JSON is written.

use std::borrow::Cow;
use std::fmt::Write;

use sha2::{Digest, Sha256};

use super::Text;
use super::spelling::as_javascript_spells;

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

/// Hashes a job name and some valid JSON. The order of object keys, white space and the spelling of strings and numbers
/// make no difference.
pub(super) fn fingerprint(name: &str, json: &str) -> Text {
    hash_tokens(name, json, as_javascript_spells)
}

/// The function scans the text itself, because parsing into a tree would limit the depth and refuse lone surrogates.
pub(super) fn hash_tokens(name: &str, json: &str, spell: fn(&str) -> Cow<str>) -> Text {
    let text = json.as_bytes();
    let mut hashes: Vec<[u8; 32]> = vec![Sha256::digest(name).into()];
    let mut opened = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b',' | b':' | b' ' | b'\t' | b'\r' | b'\n' => {}
            b'[' | b'{' => opened.push(hashes.len()),
            b']' | b'}' => {
                let mut members = hashes.split_off(opened.pop().unwrap_or(0));
                if byte == b'}' {
                    members.as_chunks_mut::<2>().0.sort_unstable();
                }
                hashes.push(Sha256::new().chain_update([byte]).chain_update(members.as_flattened()).finalize().into());
            }
            _ => {
                at = if byte == b'"' { end_of_string(text, at) } else { end_of_word(text, at) };
                hashes.push(Sha256::digest(&*spell(&json[start..at])).into());
            }
        }
    }
    hex(&Sha256::digest(hashes.as_flattened())).into()
}

fn end_of_string(text: &[u8], mut at: usize) -> usize {
    while text.get(at).is_some_and(|&byte| byte != b'"') {
        at += if text[at] == b'\\' { 2 } else { 1 };
    }
    (at + 1).min(text.len())
}

fn end_of_word(text: &[u8], at: usize) -> usize {
    at + text[at..].iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::fingerprint;

    #[test]
    fn ignores_key_order_and_spacing_at_any_depth() {
        let tidy = fingerprint("n", r#"{"a":[{"x":1,"y":"}\""}],"b":"\ud800"}"#);
        assert_eq!(tidy, fingerprint("n", r#"{ "b": "\ud800", "a": [ { "y": "}\"", "x": 1 } ] }"#));
    }

    #[test]
    fn tells_apart_what_differs() {
        let texts = [
            "[1,2]",
            "[2,1]",
            "[12]",
            "[[1],2]",
            r#"["1",2]"#,
            r#"{"1":2}"#,
            r#"{"a":"b"}"#,
            r#"{"b":"a"}"#,
            "[]",
            "{}",
        ];
        let hashes: std::collections::HashSet<_> =
            texts.iter().flat_map(|text| [fingerprint("a", text), fingerprint("b", text)]).collect();
        assert_eq!(hashes.len(), texts.len() * 2);
    }
}
