use super::{
    Step,
    operation::Operation,
    settings::{Declaration, RecipeTable, SettingError},
};

/// A type of step, as a catalogue lists it: what is known of it before it has settings.
#[derive(Clone, Copy, Debug)]
pub(super) struct StepType {
    pub name: &'static str,
    pub doc: &'static str,
    pub declarations: fn() -> Vec<Declaration>,
    pub read: fn(&mut RecipeTable) -> Result<Step, SettingError>,
}

impl StepType {
    pub fn of<O: Operation>() -> Self {
        let read = |table: &mut RecipeTable| {
            for [given, key, word] in O::IMPLIED {
                if table.has(given) {
                    table.imply(key, word);
                }
            }
            Ok(O::read(table)?.into())
        };
        Self { name: O::NAME, doc: O::DOC, declarations: O::declarations, read }
    }
}
