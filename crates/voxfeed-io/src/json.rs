//! JSON as it is found in metadata files, which is a little more than the standard allows.

use serde_json::Value;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// Skips the mark that Windows editors add. Python's bare `NaN` and `Infinity` become strings.
pub(crate) fn parse(text: &[u8]) -> serde_json::Result<Value> {
    let mut rest = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let (mut strict, mut is_in_string) = (Vec::with_capacity(rest.len()), false);
    while let Some(&byte) = rest.first() {
        let word =
            NOT_FINITE.iter().find(|word| !is_in_string && rest.starts_with(word.as_bytes()));
        let len = word.map_or(if byte == b'\\' { 2 } else { 1 }, |word| word.len());
        let (token, after) = rest.split_at(len.min(rest.len()));
        let quote = word.map(|_| &b'"');
        strict.extend(quote.into_iter().chain(token).chain(quote));
        is_in_string ^= byte == b'"';
        rest = after;
    }
    serde_json::from_slice(&strict)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_words_outside_strings_are_quoted() {
        let parsed = parse(br#"[NaN, "a \" NaN \\", -Infinity, -1]"#).unwrap();
        assert_eq!(parsed, json!(["NaN", "a \" NaN \\", "-Infinity", -1]));
        assert!(parse(b"[\\").is_err());
    }
}
