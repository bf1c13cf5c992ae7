//! Pipelines as TOML. docs/recipes.md describes the format.

mod document;
mod ready;
mod saved_plan;
mod superseded;

use std::{path::Path, sync::Arc};

use itertools::{Itertools, chain};
use serde::Serialize;
use toml::Value;
use voxfeed_io::ErrorKind;

use self::document::{in_text, read_document, read_file};
use super::{
    Catalogue, Count, Fusion, OneOf, Parameter, Pipeline, Step,
    settings::{RecipeTable, RecipeValue, SettingError, spelling},
    step::{Action, ONE_OF, P_PER_CHANNEL, PER_CHANNEL},
};
use crate::Result;

const VERSION: i32 = 1;
/// The keys above the steps. The last three are for a recipe's human readers.
const TOP_KEYS: [&str; 6] = ["step", "version", "fusion", "title", "name", "description"];
/// The key that a saved plan has beyond its recipe.
const SAMPLES_KEY: &str = "sample";
const STEP_KEYS: [&str; 6] = ["op", "p", "on", "into", PER_CHANNEL, P_PER_CHANNEL];

impl Pipeline {
    /// Reads the recipe in a file. For steps of your own, use [`Catalogue::load`].
    ///
    /// # Errors
    ///
    /// If the file cannot be read, has a newer version, or is no valid recipe. The error names the
    /// file and the line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Catalogue::new().load(path)
    }

    /// Reads a recipe: a `[[step]]` for each step, with its `op`, its parameters and perhaps `p`.
    ///
    /// # Errors
    ///
    /// If the text has a newer version, or is no valid recipe. The error names the line.
    pub fn from_toml(recipe: &str) -> Result<Self> {
        Catalogue::new().recipe(recipe)
    }

    /// The recipe that [`from_toml`](Self::from_toml) turns into this pipeline.
    pub fn to_toml(&self) -> String {
        let fusion = Some(self.fusion).filter(|&fusion| fusion != Fusion::default());
        let fusion = fusion.map(|fusion| format!("fusion = {}\n", fusion.write()));
        chain(fusion, self.steps.iter().map(|step| write_step(step, "step", None))).join("\n")
    }
}

fn write_step(step: &Step, header: &str, weight: Option<&Parameter>) -> String {
    let mut keys = vec![("op", Value::from(step.name()))];
    if let Action::Operation(operation) = &step.action {
        keys.extend(operation.written.iter().cloned());
    }
    keys.extend(step.channel_chance.is_some().then(|| (PER_CHANNEL, true.into())));
    let chances = [(P_PER_CHANNEL, step.channel_chance.as_ref()), ("p", Some(&step.chance))];
    for (key, number) in chain(chances, [("weight", weight)]) {
        keys.extend(number.filter(|it| it.fixed() != Some(1.0)).map(|it| (key, it.write())));
    }
    for (key, names) in [("on", &step.inputs), ("into", &step.outputs)] {
        keys.extend((!names.is_empty()).then(|| (key, names.write())));
    }
    let lines = keys.iter().map(|(key, value)| format!("{key} = {value}\n")).join("");
    let mut tables = vec![format!("[[{header}]]\n{lines}")];
    if let Action::OneOf(OneOf(steps)) = &step.action {
        let header = format!("{header}.of");
        tables.extend(steps.iter().map(|(weight, step)| write_step(step, &header, Some(weight))));
    }
    tables.join("\n")
}

impl Catalogue {
    /// Reads the recipe in a file, which may name any operation of this catalogue.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, has a newer version, or is no valid recipe. The error names the
    /// file and the line.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Pipeline> {
        read_file(path.as_ref(), |text| self.read_recipe(text))
    }

    /// Reads the text of a recipe, which may name any operation of this catalogue.
    ///
    /// # Errors
    ///
    /// If the text has a newer version, or is no valid recipe. The error names the line.
    pub fn recipe(&self, text: &str) -> Result<Pipeline> {
        self.read_recipe(text).map_err(|error| in_text("recipe", &error))
    }

    /// Reads one step from what serialises as its table in a recipe, such as a map of `op` and the
    /// step's parameters.
    ///
    /// # Errors
    ///
    /// If that is no valid step of this catalogue.
    pub fn step(&self, table: impl Serialize) -> Result<Step> {
        let table = Value::try_from(table).map_err(|error| SettingError::new(error.to_string()))?;
        Ok(self.read_checked_step(table)?)
    }

    fn read_checked_step(&self, table: Value) -> Result<Step, SettingError> {
        let step = self.read_step(&mut RecipeTable::new(table)?)?;
        step.check().map(|()| step)
    }

    fn read_recipe(&self, text: &str) -> voxfeed_io::Result<Pipeline> {
        read_document(text, ErrorKind::InvalidInput, |top| self.read_pipeline(top, None))
    }

    fn read_pipeline(
        &self,
        top: &mut RecipeTable,
        other_key: Option<&str>,
    ) -> Result<Pipeline, SettingError> {
        if let Some(version) = top.optional::<Count>("version")?.filter(|it| *it != VERSION.into())
        {
            let reason = format!(
                "it has version {}, and this release reads version {VERSION}",
                version.write()
            );
            return Err(SettingError::of_key("version", reason).with_kind(ErrorKind::Unsupported));
        }
        if other_key.is_none() && top.has(SAMPLES_KEY) {
            let reason = "it is a saved plan, which is for `Plan::from_toml` or `apply --replay`";
            return Err(SettingError::of_key(SAMPLES_KEY, reason));
        }
        top.allow("key", &Vec::from_iter(chain(TOP_KEYS, other_key)))?;
        let steps = Arc::new(top.list("step", |step| self.read_checked_step(step))?);
        Ok(Pipeline {
            steps,
            fusion: top.optional("fusion")?.unwrap_or_default(),
            ..Pipeline::default()
        })
    }

    fn read_step(&self, table: &mut RecipeTable) -> Result<Step, SettingError> {
        let missing = || SettingError::new("a step needs a line such as op = \"flip\"");
        let typed = spelling(&table.optional::<String>("op")?.ok_or_else(missing)?);
        let names = Vec::from_iter(chain(self.0.keys().copied(), [ONE_OF]));
        // `GaussianBlur` is `gaussian_blur` too.
        let Some(&name) = names.iter().find(|name| name.replace('_', "") == typed.replace('_', ""))
        else {
            return Err(SettingError::unknown("op", "operation", &typed, &names));
        };
        self.read_named(name, table).map_err(|error| error.in_step(name))
    }

    fn read_named(&self, name: &str, table: &mut RecipeTable) -> Result<Step, SettingError> {
        let mut step = if let Some(entry) = self.0.get(name) {
            let own = (entry.declarations)().into_iter().map(|declared| declared.name);
            table.allow("parameter", &Vec::from_iter(chain(own, STEP_KEYS)))?;
            (entry.read)(table)?
        } else {
            table.allow("parameter", &Vec::from_iter(chain(["of"], STEP_KEYS)))?;
            let alternative = |step| {
                let mut table = RecipeTable::new(step)?;
                Ok((table.optional("weight")?.unwrap_or(1.0.into()), self.read_step(&mut table)?))
            };
            OneOf(table.list("of", alternative)?).into()
        };
        let array =
            |name| String::read(&name).map_err(|it| SettingError::new(format!("an array {it}")));
        (step.inputs, step.outputs) = (table.list("on", array)?, table.list("into", array)?);
        step.channel_chance = match (table.optional(PER_CHANNEL)?, table.optional(P_PER_CHANNEL)?) {
            (Some(false), Some(_)) => {
                let reason = "p_per_channel is for per_channel = true";
                return Err(SettingError::of_key(P_PER_CHANNEL, reason));
            }
            (Some(true), None) => Some(1.0.into()),
            (_, chance) => chance,
        };
        Ok(Step { chance: table.optional("p")?.unwrap_or(step.chance), ..step })
    }
}
