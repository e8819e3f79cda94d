//! One spelling for each JSON string and number: the one that `JSON.stringify` writes. Numbers are rewritten as decimal
//! text, because going through a float would make two large integers one.

use std::borrow::Cow;
use std::fmt::Write;

/// `token` is a valid JSON string, number or literal.
pub(super) fn as_javascript_spells(token: &str) -> Cow<'_, str> {
    match token.as_bytes().first() {
        Some(b'"') if token.contains('\\') => string(token).into(),
        Some(b'-' | b'0'..=b'9') => number(token).map_or(token.into(), Cow::from),
        _ => token.into(),
    }
}

fn string(token: &str) -> String {
    let (mut units, mut rest) = (Vec::new(), token[1..token.len() - 1].encode_utf16());
    while let Some(unit) = rest.next() {
        let digit = |unit: u16| char::from(unit as u8).to_digit(16).unwrap_or(0) as u16;
        units.push(match (unit == u16::from(b'\\')).then(|| rest.next()).flatten().map(|escaped| escaped as u8) {
            None => unit,
            Some(b'u') => rest.by_ref().take(4).fold(0, |code, unit| code << 4 | digit(unit)),
            Some(b'b') => 0x08,
            Some(b't') => 0x09,
            Some(b'n') => 0x0a,
            Some(b'f') => 0x0c,
            Some(b'r') => 0x0d,
            Some(itself) => itself.into(),
        });
    }
    let mut text = String::from('"');
    for decoded in char::decode_utf16(units) {
        _ = match decoded {
            Ok(character @ ('"' | '\\' | ..' ')) => {
                text.write_str(serde_json::json!(character).to_string()[1..].strip_suffix('"').unwrap_or_default())
            }
            Ok(character) => text.write_char(character),
            Err(lone) => write!(text, "\\u{:04x}", lone.unpaired_surrogate()),
        };
    }
    text + "\""
}

/// Follows ECMAScript's `Number::toString`. Returns `None` for an exponent too large to count with.
fn number(token: &str) -> Option<String> {
    let (sign, unsigned) = token.split_at(token.starts_with('-').into());
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let significant = all.trim_start_matches('0');
    // The value is 0.DIGITS times ten to the power of `point`.
    let point = i64::from(exponent.parse::<i32>().ok()?) + significant.len() as i64 - fraction.len() as i64;
    let digits = significant.trim_end_matches('0');
    let zeros = |count: i64| "0".repeat(count as usize);
    Some(match (digits.len() as i64, point) {
        (0, _) => "0".into(),
        (count, ..=21) if count <= point => format!("{sign}{digits}{}", zeros(point - count)),
        (_, 1..=21) => format!("{sign}{}.{}", &digits[..point as usize], &digits[point as usize..]),
        (_, -5..=0) => format!("{sign}0.{}{digits}", zeros(-point)),
        (1, _) => format!("{sign}{digits}e{:+}", point - 1),
        _ => format!("{sign}{}.{}e{:+}", &digits[..1], &digits[1..], point - 1),
    })
}

#[cfg(test)]
mod tests {
    use super::as_javascript_spells;

    #[test]
    fn gives_what_json_stringify_would() {
        for (given, expected) in [
            ("1.0", "1"),
            ("-0.0", "0"),
            ("1E2", "100"),
            ("12.50e-1", "1.25"),
            ("1e-06", "0.000001"),
            ("1e-07", "1e-7"),
            ("1e+20", "100000000000000000000"),
            ("-1500000000000000000000", "-1.5e+21"),
            ("9007199254740993", "9007199254740993"),
            ("1e99999999999", "1e99999999999"),
            ("null", "null"),
            (r#""\u00E9\/\ud83d\ude00""#, "\"é/😀\""),
            (r#""\u000a\u001F\u0022\\\uD800é""#, r#""\n\u001f\"\\\ud800é""#),
        ] {
            assert_eq!(as_javascript_spells(given), expected);
        }
    }
}
