use clap::ValueEnum;

/// The size of the job.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum PresetName {
    /// Learns in a minute or two on two cores
    Tiny,
}

/// The sizes and rates of a training run.
#[derive(Clone, Copy, Debug)]
pub struct Preset {
    /// Along the heading, then the two sideways axes, on which the tip is centred.
    pub crop: [usize; 3],
    /// The tip's index along the heading.
    pub tip_index: usize,
    /// How far ahead of the tip each predicted plane lies, in voxels.
    pub planes: &'static [f64],
    /// The output channels of each stride-2 convolution.
    pub channels: &'static [usize],
    pub hidden: usize,
    pub batch_size: usize,
    pub steps: u32,
    pub learning_rate: f64,
}

impl Preset {
    pub const fn named(name: PresetName) -> Self {
        match name {
            PresetName::Tiny => Self {
                crop: [32, 24, 24],
                tip_index: 8,
                planes: &[2.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0, 16.0, 18.0, 20.0],
                channels: &[8, 16, 32],
                hidden: 128,
                batch_size: 16,
                steps: 2000,
                learning_rate: 2e-3,
            },
        }
    }

    /// Where the tip lies in a crop.
    pub fn tip_in_crop(&self) -> [f64; 3] {
        let centre = |length: usize| (length - 1) as f64 / 2.0;
        [self.tip_index as f64, centre(self.crop[1]), centre(self.crop[2])]
    }
}
