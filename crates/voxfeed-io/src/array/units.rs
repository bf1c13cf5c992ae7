//! Units of length, as the formats spell them.

/// Units of length: OME-Zarr's name, the size in picometres, and how TIFFs spell it. Whole sizes give exact ratios.
const UNITS: [(&str, f64, &[&str]); 13] = [
    ("picometer", 1.0, &["pm"]),
    ("angstrom", 1e2, &["\u{e5}", "a"]),
    ("nanometer", 1e3, &["nm"]),
    ("micrometer", 1e6, &["\u{b5}m", "\u{3bc}m", "um", "micron"]),
    ("millimeter", 1e9, &["mm"]),
    ("centimeter", 1e10, &["cm"]),
    ("decimeter", 1e11, &["dm"]),
    ("meter", 1e12, &["m"]),
    ("kilometer", 1e15, &["km"]),
    ("inch", 2.54e10, &["in", "inches"]),
    ("foot", 3.048e11, &["ft", "feet"]),
    ("yard", 9.144e11, &["yd"]),
    ("mile", 1.609344e15, &["mi"]),
];

/// OME-Zarr's name for a unit of length, and its size in picometres.
pub(crate) fn unit_of_length(spelling: &str) -> Option<(&'static str, f64)> {
    let spelling = spelling.trim().to_lowercase().replace("metre", "meter");
    let singular = spelling.strip_suffix('s').filter(|word| word.len() > 2).unwrap_or(&spelling);
    let is_spelt = |word: &&str| [&spelling, singular].contains(word);
    let unit = UNITS.iter().find(|(name, _, others)| is_spelt(name) || others.iter().any(is_spelt));
    unit.map(|&(name, size, _)| (name, size))
}

/// How many of the unit `to` make one `from`, if they are the same or both are known lengths.
pub fn unit_ratio(from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(1.0);
    }
    Some(unit_of_length(from)?.1 / unit_of_length(to)?.1)
}

/// How many of `unit` make one of each axis's own unit. An axis that cannot be converted counts as in `unit`.
pub(crate) fn axis_ratios(own_units: [Option<&str>; 3], unit: &str) -> [f64; 3] {
    own_units.map(|own| own.and_then(|own| unit_ratio(own, unit)).unwrap_or(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_known_however_they_are_spelt() {
        for micrometre in ["\u{b5}m", "\u{3bc}m", "um", "Microns", "micrometres", " micrometer"] {
            assert_eq!(unit_ratio(micrometre, "micrometer"), Some(1.0), "{micrometre}");
        }
        assert_eq!(unit_ratio("\u{212b}", "\u{c5}"), Some(1.0));
        assert_eq!(unit_ratio("um", "nm"), Some(1e3));
        assert_eq!(unit_ratio("km", "m"), Some(1e3));
        assert_eq!([unit_ratio("pixel", "mm"), unit_ratio("ms", "mm")], [None; 2]);
    }
}
