//! Pipelines as TOML. docs/recipes.md describes the format.

use std::{fs, path::Path};

use itertools::Itertools;
use toml::{Table, Value};

use super::{Flip, GaussianNoise, Normalize, Pipeline, Step, Transform, step::Operation};
use crate::{Error, Result};

const VERSION: i64 = 1;
/// Keys at the top of a recipe that are for its human readers.
const REMARKS: [&str; 3] = ["title", "name", "description"];

type Parse = fn(Table) -> Result<Step, String>;

const OPERATIONS: &[(&str, Parse)] =
    &[entry::<Flip>(), entry::<GaussianNoise>(), entry::<Normalize>()];

const fn entry<O: Operation>() -> (&'static str, Parse) {
    (O::NAME, |parameters| match parameters.try_into::<O>() {
        Ok(operation) => Ok(operation.into()),
        Err(error) => {
            Err(format!("{}: {}", O::NAME, error.to_string().split_whitespace().join(" ")))
        }
    })
}

impl Pipeline {
    /// Reads the recipe in a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = fs::read_to_string(path).map_err(|error| error.to_string());
        text.and_then(|text| parse(&text))
            .map_err(|reason| Error::Invalid(format!("{}: {reason}", path.display())))
    }

    /// Reads a recipe: a `[[step]]` for each step, with its `op`, its parameters and perhaps `p`.
    pub fn from_toml(recipe: &str) -> Result<Self> {
        parse(recipe).map_err(|reason| Error::Invalid(format!("recipe: {reason}")))
    }

    /// The recipe that [`from_toml`](Self::from_toml) turns into this pipeline.
    pub fn to_toml(&self) -> String {
        self.steps.iter().map(Step::to_toml).join("\n")
    }
}

fn parse(text: &str) -> Result<Pipeline, String> {
    let recipe = text.parse::<Table>().map_err(|error| error.to_string().trim_end().to_owned())?;
    let mut recipe = in_lower_case(recipe)?;
    if let Some(version) = recipe.remove("version").filter(|found| *found != VERSION.into()) {
        return Err(format!("it has version {version}, and this release reads version {VERSION}"));
    }
    let steps = match recipe.remove("step") {
        None => Vec::new(),
        Some(Value::Array(steps)) => steps,
        Some(step) => vec![step],
    };
    if let Some(key) = recipe.keys().find(|key| !REMARKS.contains(&key.as_str())) {
        return Err(format!("`{key}` is not part of a recipe; each step starts with [[step]]"));
    }
    let step =
        |(number, step)| parse_step(step).map_err(|reason| format!("step {number}: {reason}"));
    Ok(Pipeline { steps: (1..).zip(steps).map(step).try_collect()? })
}

fn parse_step(step: Value) -> Result<Step, String> {
    let Value::Table(mut parameters) = step else { return Err(format!("{step} is not a table")) };
    let Some(Value::String(name)) = parameters.remove("op") else {
        return Err("it needs a line such as op = \"flip\"".into());
    };
    let spelling = name.trim().replace(['-', ' '], "_");
    let Some((_, parse)) = OPERATIONS.iter().find(|(known, _)| *known == spelling) else {
        let known = OPERATIONS.iter().map(|(name, _)| name).join(", ");
        return Err(format!("there is no operation `{name}`, only {known}"));
    };
    let chance = match parameters.remove("p") {
        None => 1.0,
        Some(p) => p.clone().try_into().map_err(|_| format!("p must be a number, not {p}"))?,
    };
    let step = parse(parameters)?.p(chance);
    step.check().map_err(|error| error.to_string())?;
    Ok(step)
}

/// No key or word of a recipe depends on letter case.
fn in_lower_case(table: Table) -> Result<Table, String> {
    fn lower(value: Value) -> Result<Value, String> {
        Ok(match value {
            Value::String(word) => word.to_lowercase().into(),
            Value::Array(values) => Value::Array(values.into_iter().map(lower).try_collect()?),
            Value::Table(table) => in_lower_case(table)?.into(),
            other => other,
        })
    }
    let mut lowered = Table::new();
    for (key, value) in table {
        if lowered.insert(key.to_lowercase(), lower(value)?).is_some() {
            return Err(format!("`{key}` is spelt in two ways, which leaves the order unclear"));
        }
    }
    Ok(lowered)
}

#[cfg(test)]
mod tests {
    use super::{super::Axis, *};

    const RECIPE: &str = r#"
        [[step]]
        op = "normalize"
        method = "z_score"

        [[step]]
        op = "gaussian_noise"
        std = { uniform = [0.01, 0.2] }

        [[step]]
        op = "flip"
        axes = ["x", "z"]
        p = 0.5
    "#;

    fn built() -> String {
        let noisy = Pipeline::new().then(Normalize::z_score()).then(GaussianNoise::new(0.01..0.2));
        noisy.then(Flip::new([Axis::Z, Axis::X]).p(0.5)).to_toml()
    }

    #[test]
    fn a_recipe_reads_the_same_however_it_was_typed() {
        for recipe in [
            RECIPE.into(),
            built(),
            RECIPE.to_uppercase(),
            format!("\u{feff}title = \"Mild\"\nversion = 1\n{RECIPE}").replace('\n', "\r\n"),
            RECIPE.replace("gaussian_noise", "Gaussian-Noise").replace("z_score", "zscore"),
        ] {
            assert_eq!(parse(&recipe).unwrap().to_toml(), built(), "{recipe}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_step() {
        for (right, wrong, message) in [
            ("gaussian_noise", "noise", "step 2: there is no operation `noise`, only flip"),
            ("std =", "sdt =", "step 2: gaussian_noise: unknown field `sdt`"),
            ("uniform", "gamma", "expected a number or { uniform = [low, high] }"),
            ("0.01", "0.3", "step 2: gaussian_noise: the range of std runs backwards"),
            ("0.5", "50", "step 3: flip: p must be between 0 and 1"),
            ("\"x\"", "\"w\"", "unknown variant `w`"),
            ("[[step]]", "[[steps]]", "`steps` is not part of a recipe"),
            ("op = \"flip\"", "", "step 3: it needs a line"),
        ] {
            let error = parse(&RECIPE.replace(right, wrong)).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
        assert!(parse("version = 2").unwrap_err().contains("version 2"));
    }
}
