//! A step of your own, with its own kernel. It fuses with its neighbours, and recipes can name it.

use voxfeed::{
    Arrays, Device, Image, Seed,
    pipeline::{Catalogue, custom::*},
};

step! {
    /// Turns the brightest voxels dark: `max + min − x` above a threshold.
    pub struct Solarize as "solarize" {
        required {
            /// The threshold, as a share of the way from the channel's minimum to its maximum.
            threshold: Parameter [0.0..=1.0],
        }
    }
}

impl Operation for Solarize {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let summary = step.summary(x, Summary::default())?;
            step.pointwise(self, draws, |draw| [draw.threshold]).statistics(summary).on(x)
        })
    }
}

#[cube]
impl Pointwise for Solarize {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (low, high) = (site.minimum(), site.maximum());
        let threshold = low + site.number(0usize) * (high - low);
        select_many(x.greater_than(&threshold), high + low - x, x)
    }
}

const RECIPE: &str = r#"
    [[step]]
    op = "solarize"
    threshold = { uniform = [0.55, 0.7] }

    [[step]]
    op = "brightness_multiply"
    factor = 10
"#;

fn main() -> Result<()> {
    let pipeline = Catalogue::new().with::<Solarize>().recipe(RECIPE)?;
    let ramp = Image::upload(&Device::best()?, &[1, 1, 1, 5], &[0f32, 1.0, 2.0, 3.0, 4.0])?;
    let arrays = Arrays::default().with("ramp", Role::Image, ramp);

    let launches = pipeline.explain(&arrays)?;
    launches.iter().for_each(|launch| println!("{launch}"));
    assert_eq!(launches[1].steps, ["solarize", "brightness_multiply"]);

    for (name, _, image) in pipeline.apply(arrays, &[Seed::new(7)])? {
        let voxels = image.to_vec::<f32>()?;
        println!("{name}: {voxels:?}");
        assert_eq!(voxels, [0.0, 10.0, 20.0, 10.0, 0.0]);
    }
    Ok(())
}
