//! The table of `voxfeed label --stats`.

use std::io::{self, Write};

use voxfeed_ops::analysis::Region;

/// A row for each component. A box includes both its ends. Several channels add a first column.
pub fn write_csv(file: &mut dyn Write, channels: &[Vec<Region>], rank: usize) -> io::Result<()> {
    let (axes, has_channels) = (3 - rank..3, channels.len() > 1);
    write!(file, "{}label,size", if has_channels { "channel," } else { "" })?;
    for measure in ["min", "max", "centroid"] {
        axes.clone().try_for_each(|axis| write!(file, ",{measure}_{}", ["z", "y", "x"][axis]))?;
    }
    writeln!(file)?;
    for (channel, regions) in channels.iter().enumerate() {
        for (id, Region { size, start, end, centroid, .. }) in (1u64..).zip(regions) {
            if has_channels {
                write!(file, "{channel},")?;
            }
            write!(file, "{id},{size}")?;
            axes.clone().try_for_each(|axis| write!(file, ",{}", start[axis]))?;
            axes.clone().try_for_each(|axis| write!(file, ",{}", end[axis] - 1))?;
            axes.clone().try_for_each(|axis| write!(file, ",{}", centroid[axis]))?;
            writeln!(file)?;
        }
    }
    Ok(())
}
