//! The words that stand for a choice in Python.

use voxfeed_ops::Role;

use crate::error::{Error, Result};

/// The choice that `word` names in any letter case. `what` is the argument's name.
pub fn choose<T: Copy>(what: &str, word: &str, choices: &[(&str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|(name, _)| name));
        Error::invalid(format!("{what} must be one of {names:?}, not {word:?}"))
    })
}

pub fn role(word: &str) -> Result<Role> {
    let roles = [
        ("image", Role::Image),
        ("label", Role::Label),
        ("mask", Role::Mask),
        ("scalar_field", Role::ScalarField),
        ("vector_field", Role::VectorField),
        ("normal_field", Role::NormalField),
        ("points", Role::Points),
        ("auxiliary", Role::Auxiliary),
    ];
    choose("role", word, &roles)
}
