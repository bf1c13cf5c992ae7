//! The table of `voxfeed label --stats`.

use std::io::{self, Write};

use voxfeed_io::DataType;
use voxfeed_ops::{Image, analysis::Region};

/// Each of `values` as text, exactly.
pub fn spell(values: Image) -> voxfeed_ops::Result<Vec<String>> {
    let data_type = values.data_type();
    let spell = |voxel| match data_type {
        DataType::U64 => data_type.integer_of(voxel).cast_unsigned().to_string(),
        _ if data_type.is_float() => data_type.float_of(voxel).to_string(),
        _ => data_type.integer_of(voxel).to_string(),
    };
    let bytes = values.into_bytes()?;
    Ok(bytes.chunks(data_type.size()).map(spell).collect())
}

/// A row for each component. A box includes both its ends. Several channels add a first column,
/// and `original_ids` a last one.
pub fn write_csv(
    file: &mut dyn Write,
    channels: &[Vec<Region>],
    original_ids: Option<&[String]>,
    rank: usize,
) -> io::Result<()> {
    let (axes, has_channels) = (3 - rank..3, channels.len() > 1);
    write!(file, "{}label,size", if has_channels { "channel," } else { "" })?;
    for measure in ["min", "max", "centroid"] {
        axes.clone().try_for_each(|axis| write!(file, ",{measure}_{}", ["z", "y", "x"][axis]))?;
    }
    writeln!(file, "{}", if original_ids.is_some() { ",original_id" } else { "" })?;
    let mut original_ids = original_ids.into_iter().flatten();
    for (channel, regions) in channels.iter().enumerate() {
        for (id, Region { size, start, end, centroid, .. }) in (1u64..).zip(regions) {
            if has_channels {
                write!(file, "{channel},")?;
            }
            write!(file, "{id},{size}")?;
            axes.clone().try_for_each(|axis| write!(file, ",{}", start[axis]))?;
            axes.clone().try_for_each(|axis| write!(file, ",{}", end[axis] - 1))?;
            axes.clone().try_for_each(|axis| write!(file, ",{}", centroid[axis]))?;
            original_ids.next().iter().try_for_each(|id| write!(file, ",{id}"))?;
            writeln!(file)?;
        }
    }
    Ok(())
}
