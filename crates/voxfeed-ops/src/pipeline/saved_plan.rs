//! Plans as TOML: a recipe, and then a `[[sample]]` for each sample. docs/recipes.md has the format.

use std::sync::OnceLock;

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
use crate::{Result, Seed, voxel_shape::VoxelShape};

const VOXEL_KEY: &str = "voxel";

impl Plan {
    /// Reads what [`to_toml`](Self::to_toml) wrote. For steps of your own, use [`Catalogue::plan`].
    pub fn from_toml(text: &str) -> Result<Self> {
        Catalogue::new().plan(text)
    }

    /// The pipeline's recipe, and each sample's seed and draws.
    pub fn to_toml(&self) -> String {
        let sample = |(number, Drawn { seed, numbers }): (usize, &Drawn)| {
            let drawn = numbers.iter().map(|it| it.clone().map_or(false.into(), Value::from));
            let (seed, drawn) = (seed.bits(), Value::Array(drawn.collect()));
            let voxel =
                self.voxels.get().map(|voxels| Value::from(voxels[number].products().concat()));
            let voxel =
                voxel.map(|products| format!("{VOXEL_KEY} = {products}\n")).unwrap_or_default();
            format!("[[sample]]\nseed = \"{seed:016x}\"\ndrawn = {drawn}\n{voxel}")
        };
        let recipe = format!("version = {VERSION}\n{}", self.pipeline.to_toml());
        chain([recipe], self.samples.iter().enumerate().map(sample)).join("\n")
    }
}

impl Catalogue {
    /// Reads the text of a saved plan.
    pub fn plan(&self, text: &str) -> Result<Plan> {
        read_document("plan", text, |top| {
            let pipeline = self.read_pipeline(top, Some(SAMPLES_KEY))?;
            let leaves = pipeline.leaves();
            let samples = top.list(SAMPLES_KEY, |sample| read_sample(sample, &leaves))?;
            let (samples, voxels): (Vec<_>, Vec<_>) = samples.into_iter().unzip();
            let are_cubes = voxels.iter().all(|&voxel| voxel == VoxelShape::CUBE);
            let voxels = if are_cubes { OnceLock::new() } else { voxels.into() };
            Ok(Plan { pipeline, samples: samples.into(), voxels })
        })
    }
}

fn read_sample(sample: Value, leaves: &[Leaf]) -> Result<(Drawn, VoxelShape), Mistake> {
    let mut table = Reader::new(sample)?;
    table.allow("key", &["seed", "drawn", VOXEL_KEY])?;
    let seed = u64::from_str_radix(&table.required::<String>("seed")?, 16)
        .map_err(|_| Mistake::of_key("seed", "a seed is at most 16 hexadecimal digits"))?;
    let drawn = table.list("drawn", Ok)?;
    if drawn.len() != leaves.len() {
        let reason = format!("there are {} draws for {} steps", drawn.len(), leaves.len());
        return Err(Mistake::of_key("drawn", reason));
    }
    let numbers = leaves.iter().zip(drawn).map(|(leaf, drawn)| read_numbers(leaf, drawn));
    let voxel = match table.optional::<Vec<f64>>(VOXEL_KEY)?.as_deref().map(<[_]>::as_chunks) {
        None => VoxelShape::CUBE,
        Some((&[z, y, x], [])) => VoxelShape::of_products([z, y, x]),
        Some(_) => return Err(Mistake::of_key(VOXEL_KEY, "a voxel is nine numbers")),
    };
    Ok((Drawn { seed: Seed::new(seed), numbers: numbers.try_collect()? }, voxel))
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
