use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Parameter, SettingDescription,
    operation::Operation,
    settings::Declaration,
    step::{MAX_WEIGHT, ONE_OF},
    step_type::StepType,
    steps,
};

const ONE_OF_DOC: &str = "Fires one of several steps for each sample.\n\n\
    Each is a `[[step.of]]` below it. The chosen step's own `p` then still counts.";

/// The operations that recipes may name.
#[derive(Clone, Debug)]
#[must_use]
pub struct Catalogue(pub(super) BTreeMap<&'static str, StepType>);

/// The documentation of an operation, as `voxfeed ops` prints it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// The operation's `op` in a recipe.
    pub name: &'static str,
    /// The first paragraph of the operation's documentation.
    pub summary: String,
    /// The paragraphs after the first.
    pub details: String,
    /// The operation's own parameters. Every operation also takes `p`, `on` and `into`, and
    /// most take `per_channel` and `p_per_channel`.
    pub parameters: Vec<SettingDescription>,
}

impl Catalogue {
    /// A catalogue of voxfeed's own operations.
    pub fn new() -> Self {
        Self(steps::step_types().into_iter().map(|step| (step.name, step)).collect())
    }

    /// Adds an operation, in place of any that has the same name.
    pub fn with<O: Operation>(mut self) -> Self {
        self.0.insert(O::NAME, StepType::of::<O>());
        self
    }

    /// Describes every operation, in the order of their names.
    pub fn operations(&self) -> Vec<Description> {
        let weight = Declaration::new::<Parameter>(
            "weight",
            "In each `[[step.of]]`: its chance is its share of all the weights.",
            &[0.0..=MAX_WEIGHT],
            Some(1.0.into()),
        );
        let all =
            self.0.iter().map(|(&name, entry)| describe(name, entry.doc, (entry.declarations)()));
        all.chain([describe(ONE_OF, ONE_OF_DOC, vec![weight])])
            .sorted_by_key(|it| it.name)
            .collect()
    }
}

impl Default for Catalogue {
    fn default() -> Self {
        Self::new()
    }
}

fn describe(name: &'static str, doc: &str, declarations: Vec<Declaration>) -> Description {
    let (summary, details) = doc.split_once("\n\n").unwrap_or((doc, ""));
    Description {
        name,
        summary: summary.split_whitespace().join(" "),
        details: details.lines().map(str::trim).join("\n"),
        parameters: declarations.into_iter().map(Declaration::describe).collect(),
    }
}
