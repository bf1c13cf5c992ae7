//! Plans as TOML: a recipe, and then a `[[sample]]` for each sample. docs/recipes.md has the
//! format.

use std::{path::Path, sync::OnceLock};

use itertools::{Itertools, chain};
use toml::Value;
use voxfeed_io::ErrorKind;

use super::{
    SAMPLES_KEY, VERSION,
    document::{in_text, read_document, read_file},
};
use crate::{
    Result, Seed,
    image::VoxelShape,
    pipeline::{
        Catalogue, Plan,
        plan::SampleDraws,
        settings::{RecipeTable, SettingError},
        step::Leaf,
    },
};

const VOXEL_KEY: &str = "voxel";

impl Plan {
    /// Reads a file that holds what [`to_toml`](Self::to_toml) wrote. For steps of your own, use
    /// [`Catalogue::load_plan`].
    ///
    /// # Errors
    ///
    /// If the file cannot be read, has a newer version, or is damaged.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Catalogue::new().load_plan(path)
    }

    /// Reads what [`to_toml`](Self::to_toml) wrote. For steps of your own, use [`Catalogue::plan`].
    ///
    /// # Errors
    ///
    /// If the text has a newer version, is damaged, or has a draw that its recipe cannot have made.
    pub fn from_toml(text: &str) -> Result<Self> {
        Catalogue::new().plan(text)
    }

    /// Writes the plan as TOML: the pipeline's recipe, and each sample's seed and draws.
    pub fn to_toml(&self) -> String {
        let sample = |(number, SampleDraws { seed, numbers }): (usize, &SampleDraws)| {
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
    /// Reads the saved plan in a file, which may name any operation of this catalogue.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, has a newer version, or is damaged.
    pub fn load_plan(&self, path: impl AsRef<Path>) -> Result<Plan> {
        read_file(path.as_ref(), |text| self.read_plan(text))
    }

    /// Reads the text of a saved plan, which may name any operation of this catalogue.
    ///
    /// # Errors
    ///
    /// If the text has a newer version, is damaged, or has a draw that its recipe cannot have made.
    pub fn plan(&self, text: &str) -> Result<Plan> {
        self.read_plan(text).map_err(|error| in_text("plan", &error))
    }

    fn read_plan(&self, text: &str) -> voxfeed_io::Result<Plan> {
        read_document(text, ErrorKind::Corrupt, |top| {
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

fn read_sample(sample: Value, leaves: &[Leaf]) -> Result<(SampleDraws, VoxelShape), SettingError> {
    let mut table = RecipeTable::new(sample)?;
    table.allow("key", &["seed", "drawn", VOXEL_KEY])?;
    let seed = u64::from_str_radix(&table.required::<String>("seed")?, 16)
        .map_err(|_| SettingError::of_key("seed", "a seed is at most 16 hexadecimal digits"))?;
    let drawn = table.list("drawn", Ok)?;
    if drawn.len() != leaves.len() {
        let reason = format!("there are {} draws for {} steps", drawn.len(), leaves.len());
        return Err(SettingError::of_key("drawn", reason));
    }
    let numbers = leaves.iter().zip(drawn).map(|(leaf, drawn)| read_numbers(leaf, drawn));
    let voxel = match table.optional::<Vec<f64>>(VOXEL_KEY)?.as_deref().map(<[_]>::as_chunks) {
        None => VoxelShape::CUBE,
        Some((&[z, y, x], [])) => VoxelShape::of_products([z, y, x]),
        Some(_) => return Err(SettingError::of_key(VOXEL_KEY, "a voxel is nine numbers")),
    };
    Ok((SampleDraws { seed: Seed::new(seed), numbers: numbers.try_collect()? }, voxel))
}

/// Reads one step's draws. Kernels are specialised for the recipe's bounds, so only what it could
/// have drawn is replayed.
fn read_numbers(leaf: &Leaf, drawn: Value) -> Result<Option<Vec<f64>>, SettingError> {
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
        _ => Err(SettingError::of_key("drawn", format!("it cannot have drawn {drawn}"))
            .in_step(leaf.operation.name)),
    }
}
