//! `voxfeed ops`: the operations that a recipe may name.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use voxfeed_ops::pipeline::{Catalogue, Description};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only the operations whose names hold this, with their details
    #[arg(value_name = "NAME")]
    name: Option<String>,
    /// Print a list of objects with `name`, `summary` and `parameters`
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { name, json }: &Arguments) -> Result<()> {
    let (mut operations, mut out) = (Catalogue::new().operations(), io::stdout().lock());
    if let Some(name) = name {
        operations.retain(|operation| operation.name.contains(&name.to_lowercase()));
        ensure!(!operations.is_empty(), "there is no operation `{name}`; `voxfeed ops` lists them");
    }
    if *json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&operations)?)?);
    }
    for operation in &operations {
        describe(operation, name.is_some(), &mut out)?;
    }
    writeln!(out, "Any number may be a distribution, and each operation takes p, on and into.")?;
    Ok(writeln!(out, "One that only changes values also takes per_channel and p_per_channel.")?)
}

fn describe(operation: &Description, has_details: bool, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}: {}", operation.name, operation.summary)?;
    if has_details && !operation.details.is_empty() {
        writeln!(out, "\n{}\n", operation.details)?;
    }
    for parameter in &operation.parameters {
        let default = parameter.default.as_ref().map(|it| format!(" = {it}")).unwrap_or_default();
        writeln!(out, "    {}{default}: {}", parameter.name, parameter.summary)?;
        if has_details {
            let range = parameter.range.map(|[least, most]| format!(", from {least} to {most}"));
            writeln!(out, "        {}{}", parameter.kind, range.unwrap_or_default())?;
        }
    }
    writeln!(out)
}
