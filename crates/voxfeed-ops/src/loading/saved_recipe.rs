//! Recognises the recipe that a loader's state holds. It needs no catalogue, so any step may be in
//! it.

use toml::{Table, Value};

use crate::pipeline::Pipeline;

/// Version 1 of states leaves out these values, which were defaults then: step, key and value.
const UNWRITTEN: [(&str, &str, f64); 4] = [
    ("clahe", "low", 0.0),
    ("clahe", "high", 255.0),
    ("distance_transform", "spacing", 1.0),
    ("ridge_trace", "threshold", 0.05),
];

/// Whether two texts from [`Pipeline::to_toml`] have the same
/// steps and settings, even if an earlier release wrote `saved`.
pub fn is_same_recipe(saved: &str, current: &str) -> bool {
    let [saved, current] = [saved, current].map(|text| {
        let mut recipe: Table = text.parse().ok()?;
        drop_unwritten(&mut recipe);
        Some(recipe)
    });
    saved.is_some() && saved == current
}

/// The pipeline that goes on with a run whose state holds the `saved` recipe, if that is `current`
/// as an earlier release had it. A ready recipe may change, but not in the middle of a run.
pub fn as_when_saved(saved: &str, current: &Pipeline) -> Option<Pipeline> {
    current.earlier_forms().find(|earlier| is_same_recipe(saved, &earlier.to_toml()))
}

fn drop_unwritten(table: &mut Table) {
    let op = table.get("op").and_then(Value::as_str).unwrap_or_default().to_owned();
    table.retain(|key, value| {
        value.as_float().is_none_or(|number| !UNWRITTEN.contains(&(&op, key, number)))
    });
    let lists = table.iter_mut().filter_map(|(_, value)| value.as_array_mut());
    lists.flatten().filter_map(Value::as_table_mut).for_each(drop_unwritten);
}
