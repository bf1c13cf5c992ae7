use crate::pipeline::{
    custom::*,
    steps::shared::{roles::IMAGES, separable::Filters},
};

const MAX_TAPS: usize = 20_001;

step! {
    /// Filters with given taps along each axis in turn: `scipy.ndimage.correlate1d`.
    pub struct SeparableFilter as "separable_filter" {
        optional {
            /// The taps along z. The one at half their number lies on the voxel.
            z: Vec<f64> = [1.0],
            /// The taps along y.
            y: Vec<f64> = [1.0],
            /// The taps along x.
            x: Vec<f64> = [1.0],
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for SeparableFilter {
    fn check(&self) -> Result<(), String> {
        let are_taps = |taps: &&Vec<f64>| {
            (1..=MAX_TAPS).contains(&taps.len()) && taps.iter().all(|&tap| (tap as f32).is_finite())
        };
        let reason = || format!("an axis needs from 1 to {MAX_TAPS} finite taps");
        [&self.z, &self.y, &self.x].iter().all(are_taps).then_some(()).ok_or_else(reason)
    }

    fn offset(&self) -> Offset {
        let gain: f64 =
            [&self.z, &self.y, &self.x].map(|taps| taps.iter().sum::<f64>()).iter().product();
        let offset = match gain {
            _ if (gain - 1.0).abs() < 1e-12 => Offset::Carried,
            _ if gain.abs() < 1e-12 => Offset::Cancelled,
            _ => Offset::Counts,
        };
        offset.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let taps =
            Filters::new(self, draws, self.border, |it| [&it.z, &it.y, &it.x].map(Vec::clone));
        step.analyse(draws, IMAGES, None, |step, x| {
            if step.spec(x).rank() == 2 && self.z != [1.0] {
                return Err(Error::no_z_axis());
            }
            taps.on(step, x)
        })
    }
}
