//! Each operation of image analysis on a volume and on a batch of images, beside other libraries.

mod cases;

use anyhow::Result;
use rand::RngExt;
use serde_json::json;
use voxfeed_benches::{Contest, Settings};
use voxfeed_ops::{
    Arrays, Image, Role, Seed,
    analysis::apply,
    pipeline::{Pipeline, steps::*},
};

use crate::cases::{CASES, Input};

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let mut contest = Contest::new(&settings, include_str!("../peers/analysis.py"))?;
    let (side, samples) = if settings.is_tiny { (16, 2) } else { (128, 128) };
    for (table, shape) in
        [("volume", vec![1, 1, side, side, side]), ("images", vec![samples, 1, side, side])]
    {
        contest.begin(table);
        let grey = blobs(&settings, &shape, 2.0)?;
        for (name, input, recipe) in CASES {
            if settings.selects(&format!("{table} {name}"))
                && (shape.len() == 4 || !name.ends_with("2D"))
            {
                run(&mut contest, name, &prepare(&settings, input, &grey)?, recipe)?;
            }
        }
        contest.report.save(&settings)?;
    }
    if settings.selects("thinning") {
        contest.begin("thinning");
        let mask = prepare(
            &settings,
            Input::Mask,
            &blobs(&settings, &[4, 1, 16 * side, 16 * side], 8.0)?,
        )?;
        for (name, _, recipe) in CASES.into_iter().filter(|(name, ..)| name.contains('-')) {
            run(&mut contest, name, &mask, recipe)?;
        }
        contest.report.save(&settings)?;
    }
    Ok(())
}

/// Blurred noise, in whole numbers from 0 to 255.
fn blobs(settings: &Settings, shape: &[usize], sigma: f64) -> Result<Image> {
    let noise: Vec<f32> = Seed::new(3).rng().random_iter().take(shape.iter().product()).collect();
    let field = apply(GaussianBlur::new(sigma), &Image::upload(&settings.device, shape, &noise)?)?;
    let scores = apply(Normalize::z_score(), &field)?.to_vec::<f32>()?;
    let levels =
        Vec::from_iter(scores.iter().map(|score| (128.0 + 40.0 * score).round().clamp(0.0, 255.0)));
    Ok(Image::upload(&settings.device, shape, &levels)?)
}

fn prepare(settings: &Settings, input: Input, grey: &Image) -> Result<Image> {
    Ok(match input {
        Input::Grey => grey.clone(),
        Input::Mask => apply(Threshold::new(150.0), grey)?,
        Input::Colour => {
            let (mut shape, levels) = (grey.shape(), grey.to_vec::<f32>()?);
            shape[1] = 3;
            let thrice =
                levels.iter().chain(levels.iter().rev()).chain(&levels).map(|level| level / 255.0);
            Image::upload(&settings.device, &shape, &Vec::from_iter(thrice))?
        }
        Input::Tensor => apply(StructureTensor::new(1.0, 1.5), grey)?,
    })
}

/// A time runs from the recipe until the device has finished.
fn run(contest: &mut Contest, name: &str, input: &Image, recipe: &str) -> Result<()> {
    let pipeline = Pipeline::from_toml(&format!("step = [{{ op = {recipe}, on = 'x' }}]"))?;
    let seeds = vec![Seed::new(0); input.shape()[0]];
    let ours = || pipeline.apply(Arrays::default().with("x", Role::Image, input.clone()), &seeds);
    let (_, role, result) = ours()?.into_iter().next().expect("a step keeps its array's name");
    // A list is compared by its length.
    let values = match role {
        Role::List => vec![result.shape()[2] as f32],
        _ => apply(ToFloat::new(), &result)?.to_vec::<f32>()?,
    };
    for library in ["SciPy", "scikit-image", "OpenCV", "CuPy"] {
        let task = json!({"task": name, "library": library});
        contest.check(task, input, |theirs: Vec<f32>| Ok(agree(&values, &theirs)))?;
    }
    let bytes = [input, &result].map(|it| it.array().len() * it.data_type().size()).iter().sum();
    let program =
        pipeline.plan(&seeds)?.compile(&Arrays::default().with("x", Role::Image, input.clone()))?;
    let mut compiled = || Ok(program.run([input.clone()]).map(drop)?);
    contest.compare(
        name,
        bytes,
        &mut [("voxfeed", &mut || Ok(ours().map(drop)?)), ("Compiled once", &mut compiled)],
    )
}

/// To 1e-4 of the range. Peers work in `f32` too, so one voxel in 10,000 may fall on the other side of
/// a threshold. A peer whose definition differs gives nothing to compare.
fn agree(ours: &[f32], theirs: &[f32]) -> bool {
    let (low, high) =
        theirs.iter().fold((0f32, 0f32), |(low, high), &it| (low.min(it), high.max(it)));
    let agreeing = ours.iter().zip(theirs).filter(|&(a, b)| (a - b).abs() <= 1e-4 * (high - low));
    theirs.is_empty()
        || (ours.len() == theirs.len() && ours.len() - agreeing.count() <= ours.len() / 10_000)
}
