//! Plans as TOML: a recipe, and then a `[[sample]]` for each sample. docs/recipes.md has the format.

use itertools::{Itertools, chain};
use toml::Value;

use super::{
    Catalogue, Plan,
    mistake::Mistake,
    plan::Drawn,
    recipe::{SAMPLES_KEY, VERSION, read_document},
    settings::Reader,
    step::Leaf,
};
use crate::{Result, Seed};

impl Plan {
    /// Reads what [`to_toml`](Self::to_toml) wrote. For steps of your own, use [`Catalogue::plan`].
    pub fn from_toml(text: &str) -> Result<Self> {
        Catalogue::new().plan(text)
    }

    /// The pipeline's recipe, and each sample's seed and draws.
    pub fn to_toml(&self) -> String {
        let sample = |Drawn { seed, numbers }: &Drawn| {
            let drawn = numbers.iter().map(|it| it.clone().map_or(false.into(), Value::from));
            let (seed, drawn) = (seed.bits(), Value::Array(drawn.collect()));
            format!("[[sample]]\nseed = \"{seed:016x}\"\ndrawn = {drawn}\n")
        };
        let recipe = format!("version = {VERSION}\n{}", self.pipeline.to_toml());
        chain([recipe], self.samples.iter().map(sample)).join("\n")
    }
}

impl Catalogue {
    /// Reads the text of a saved plan.
    pub fn plan(&self, text: &str) -> Result<Plan> {
        read_document("plan", text, |top| {
            let pipeline = self.read_pipeline(top, Some(SAMPLES_KEY))?;
            let leaves = pipeline.leaves();
            let samples = top.list(SAMPLES_KEY, |sample| read_sample(sample, &leaves))?;
            Ok(Plan { pipeline, samples })
        })
    }
}

fn read_sample(sample: Value, leaves: &[Leaf]) -> Result<Drawn, Mistake> {
    let mut table = Reader::new(sample)?;
    table.allow("key", &["seed", "drawn"])?;
    let seed = u64::from_str_radix(&table.required::<String>("seed")?, 16)
        .map_err(|_| Mistake::of_key("seed", "a seed is at most 16 hexadecimal digits"))?;
    let drawn = table.list("drawn", Ok)?;
    if drawn.len() != leaves.len() {
        let reason = format!("there are {} draws for {} steps", drawn.len(), leaves.len());
        return Err(Mistake::of_key("drawn", reason));
    }
    let numbers = leaves.iter().zip(drawn).map(|(leaf, drawn)| read_numbers(leaf, drawn));
    Ok(Drawn { seed: Seed::new(seed), numbers: numbers.try_collect()? })
}

/// Kernels are specialised for the recipe's bounds, so only what it could have drawn is replayed.
fn read_numbers(leaf: &Leaf, drawn: Value) -> Result<Option<Vec<f64>>, Mistake> {
    let random = &leaf.operation.random;
    let could_be_drawn = |numbers: &[f64]| {
        numbers.len() == random.len()
            && random
                .iter()
                .zip(numbers)
                .all(|((_, parameter), &number)| parameter.may_draw(number))
    };
    match drawn.clone().try_into::<Vec<f64>>() {
        Ok(numbers) if could_be_drawn(&numbers) => Ok(Some(numbers)),
        _ if drawn == false.into() && !leaf.always_fires => Ok(None),
        _ => Err(Mistake::of_key("drawn", format!("it cannot have drawn {drawn}"))
            .in_step(leaf.operation.name)),
    }
}
