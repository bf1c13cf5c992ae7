use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::{check_shape, check_shape_limits, lengths_of},
        foreground::pick,
        roles::IDS,
    },
};

step! {
    /// A random crop that holds a foreground voxel, if there is one.
    ///
    /// The voxel is drawn evenly from those where the label is not 0. Along each axis the crop then
    /// takes one of the places that hold it and lie inside the array. A longer axis is padded
    /// evenly with 0, or with a label's fill id. To read only such crops of a volume, use the
    /// datasets' foreground sampling instead.
    pub struct ForegroundCrop as "foreground_crop" {
        required {
            /// The ZYX or YX lengths of the result.
            shape: Vec<usize>,
        }
        optional {
            /// The array that has the foreground. Without a name, the first label or mask.
            label: String = "",
            /// Which of the possible places the crop takes: 0 is the first and 1 the last.
            position: EachAxis [0.0..=1.0] = 0.0..1.0,
        }
    }
}

impl Operation for ForegroundCrop {
    fn check(&self) -> Result<(), String> {
        check_shape(&self.shape)
    }

    fn check_limits(&self) -> Result<(), String> {
        check_shape_limits(&self.shape)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (ids, grid) = (step.guide(&self.label, IDS)?, step.grid()?);
        let (rank, input, own) = (grid.rank(), grid.lengths(), step.spec(ids).lengths());
        let output = lengths_of(&self.shape, rank)?;
        if own != input {
            return Err(Error::Invalid(format!(
                "the label is {own:?}, but the image is {input:?}"
            )));
        }
        let foreground = step.foreground(ids)?;
        let voxel = pick(step, foreground, &step.keys(), 1, rank)?;
        let axes = step.constants(step.spec(voxel), 3, |sample, channel| {
            let axis = channel + 3 - rank;
            let position = draws[sample].as_ref().map_or(0.0, |draw| draw.position[axis]);
            [position, input[axis] as f64, output[axis] as f64]
        })?;
        let start = step.pointwise(self, draws, |_| [1.0]).statistics(axes).on(voxel)?;
        let gain = step.constants(grid.with_channels(1), 1, |_, _| [1.0])?;

        let reach = input.into_iter().chain(output).max().unwrap_or(0) as f64;
        let shift = Stage::displacement(or_zero(draws, |_| reach), input);
        let crop = Stage::exact(vec![Map::IDENTITY; draws.len()], input, output);
        let shift = Motion::displacement(shift.border(Some(Border::Constant)), start, gain);
        step.warp_in_turn(&[shift, Motion::new(crop)])
    }
}

/// From the voxel's coordinate, or −1, to the crop's.
#[cube]
impl Pointwise for ForegroundCrop {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (zero, one) = (all(0.0f32), all(1.0f32));
        let (length, spare) =
            (site.statistic(2usize), site.statistic(1usize) - site.statistic(2usize));
        let first = (x - length + one).max(zero);
        let last = select_many(x.less_than(&zero), spare, x.min(spare));
        let start = (first + (site.statistic(0usize) * (last - first + one)).floor()).min(last);
        select_many(spare.less_than(&zero), (spare * all(0.5f32)).ceil(), start)
    }
}
