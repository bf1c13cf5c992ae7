//! Which arrays a step acts on. One that finds none is refused, and never skipped.

use itertools::Itertools;

use super::Recorder;
use crate::{Error, Result, Role, pipeline::graph::NamedArray};

/// Which arrays steps act on.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::pipeline) enum Scope {
    /// The arrays that a step names, or else those whose role suits it.
    Named,
    /// All arrays, whatever the step says.
    Everything,
    /// All arrays, though only an array's type has hinted at its role.
    Guessed,
    /// No array: only geometry is recorded, to be undone.
    Geometry,
}

impl Recorder<'_> {
    pub(super) fn takes_everything(&self) -> bool {
        matches!(self.scope, Scope::Everything | Scope::Guessed)
    }

    pub(in crate::pipeline) fn has_role(&self, role: Role) -> bool {
        self.graph.named.iter().any(|named| named.role == role)
    }

    pub(super) fn find(&self, name: &str) -> Result<NamedArray> {
        let named = &self.graph.named;
        named.iter().find(|named| *named.name == *name).cloned().ok_or_else(|| {
            let names = named.iter().map(|named| &named.name).collect_vec();
            Error::Invalid(format!("there is no array `{name}`, only {names:?}"))
        })
    }

    /// The arrays that the step names, or else those whose role `suits` it. There may be none.
    pub(super) fn suited(&self, suits: impl Fn(Role) -> bool) -> Result<Vec<NamedArray>> {
        if self.scope == Scope::Named && !self.info.inputs.is_empty() {
            return self.info.inputs.iter().map(|name| self.find(name)).collect();
        }
        Ok(self.those(|named| self.takes_everything() || suits(named.role)))
    }

    /// The arrays of a step for these `roles`. Without such, it takes what the user must have
    /// meant: labels in place of masks, what an earlier step has just made of the arrays that it
    /// would have taken, or if it `is_analysis` the only array.
    pub(super) fn targets(&self, roles: &[Role], is_analysis: bool) -> Result<Vec<NamedArray>> {
        let suited = self.suited(|role| roles.contains(&role))?;
        if !suited.is_empty() {
            return Ok(suited);
        }
        let grids = self.those(|named| named.role.is_grid());
        let latest = grids.iter().filter_map(|named| named.converted_by).max();
        let is_converted = |named: &NamedArray| latest.is_some() && named.converted_by == latest;
        let stands_for_mask =
            |named: &NamedArray| roles == [Role::Mask] && named.role == Role::Label;
        let choices: [&dyn Fn(&NamedArray) -> bool; 4] = [
            &|named| stands_for_mask(named) && is_converted(named),
            &stands_for_mask,
            &is_converted,
            &|_| is_analysis && grids.len() == 1,
        ];
        let chosen = choices
            .map(|is_meant| grids.iter().filter(|named| is_meant(named)).cloned().collect_vec());
        chosen.into_iter().find(|arrays| !arrays.is_empty()).ok_or_else(|| {
            let roles = roles.iter().map(|role| format!("{role:?}")).join(" or ");
            let arrays = self.graph.named.iter().map(|it| format!("{:?} `{}`", it.role, it.name)).join(", ");
            Error::Invalid(format!("it takes the role {roles}, and no array has that among [{arrays}]; name its arrays with `on`"))
        })
    }

    fn those(&self, holds: impl Fn(&NamedArray) -> bool) -> Vec<NamedArray> {
        self.graph.named.iter().filter(|named| holds(named)).cloned().collect()
    }
}
