use anyhow::Result;

/// Parses a size as `du` does: K and KiB are 1,024 bytes, and KB is 1,000.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    const EXPECTED: &str = "expected a number of bytes, or a size such as 500MiB, 1.5GB or 2T";
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, suffix) = unit.split_at(usize::from(unit.starts_with(['k', 'm', 'g', 't'])));
    let base: f64 = match suffix {
        "" | "ib" => 1024.0,
        "b" => 1000.0,
        _ => return Err(EXPECTED),
    };
    let power = (0..).zip(["", "k", "m", "g", "t"]).find(|&(_, known)| known == prefix);
    match (number.trim().parse::<f64>(), power) {
        (Ok(number @ 0.0..), Some((power, _))) => Ok((number * base.powi(power)) as u64),
        _ => Err(EXPECTED),
    }
}

#[cfg(test)]
mod tests {
    use super::parse_size;

    #[test]
    fn sizes_are_binary_unless_they_end_in_a_bare_b() {
        let sizes = ["12", "12B", "2k", "1.5 MiB", "3GB", "1T"].map(parse_size);
        assert_eq!(sizes, [12, 12, 2048, 3 << 19, 3_000_000_000, 1 << 40].map(Ok));
        for text in ["", "G", "-1G", "1X", "1e9", "nan", "1µ"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
