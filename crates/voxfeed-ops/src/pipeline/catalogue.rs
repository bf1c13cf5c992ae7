use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::{
    Parameter, SettingDescription, Step,
    mistake::Mistake,
    operation::Operation,
    settings::{Declaration, Reader},
    step::{MAX_WEIGHT, ONE_OF},
    steps,
};

const ONE_OF_DOC: &str = "Fires one of several steps for each sample.\n\n\
    Each is a `[[step.of]]` below it. The chosen step's own `p` then still counts.";

/// The operations that recipes may name.
#[derive(Clone, Debug)]
#[must_use]
pub struct Catalogue(pub(super) BTreeMap<&'static str, Entry>);

#[derive(Clone, Debug)]
pub(super) struct Entry {
    doc: &'static str,
    pub declarations: fn() -> Vec<Declaration>,
    pub read: fn(&mut Reader) -> Result<Step, Mistake>,
}

/// An operation, for people to read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Description {
    /// Its `op` in a recipe.
    pub name: &'static str,
    /// The first paragraph of its documentation.
    pub summary: String,
    /// The other paragraphs.
    pub details: String,
    /// Its own parameters. Every operation also takes `p`, `on` and `into`.
    pub parameters: Vec<SettingDescription>,
}

impl Catalogue {
    /// voxfeed's own operations.
    pub fn new() -> Self {
        steps::register(Self(BTreeMap::new()))
    }

    /// Adds an operation, in place of any that has the same name.
    pub fn with<O: Operation>(mut self) -> Self {
        let read = |reader: &mut Reader| Ok(O::read(reader)?.into());
        self.0.insert(O::NAME, Entry { doc: O::DOC, declarations: O::declarations, read });
        self
    }

    /// Every operation, in the order of their names.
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
