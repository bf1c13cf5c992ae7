//! What a finished run says of itself.

use std::path::Path;

use serde::Serialize;

/// The contents of report.json. Errors are in voxels.
#[derive(Serialize)]
pub struct Report {
    pub version: u32,
    pub val_error: f64,
    pub straight_line_error: f64,
    pub val_tips: usize,
    pub steps: u32,
    pub ranks: u32,
    pub ranks_with_equal_weights: u32,
    pub steps_per_second: f64,
    pub data_wait_fraction: f64,
    pub parameters: usize,
    pub flops_per_crop: usize,
    pub seed: u64,
    pub device: String,
}

impl Report {
    pub fn print(&self, output: &Path) {
        let Self { val_error, straight_line_error, val_tips, steps_per_second, .. } = self;
        let (ratio, wait) = (val_error / straight_line_error, 100.0 * self.data_wait_fraction);
        println!(
            "validation error     {val_error:.3} voxels, on {val_tips} tips of unseen fibers\n\
             straight-line error  {straight_line_error:.3} voxels (ratio {ratio:.2})\n\
             speed                {steps_per_second:.1} steps/s, {wait:.1}% of the time waiting for data\n\
             picture              {} (true: green, predicted: orange, straight on: blue)",
            output.join("fibers.png").display()
        );
        let Self { ranks, ranks_with_equal_weights, .. } = *self;
        if ranks > 1 {
            println!(
                "ranks                {ranks}, of which {ranks_with_equal_weights} hold exactly the saved weights"
            );
        }
    }
}
