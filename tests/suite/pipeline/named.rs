//! Steps that name their arrays, and a user's step that reads one and changes a shape.

use voxfeed::{
    Arrays, DataType,
    kernels::{DeviceArray, walk},
    pipeline::{Catalogue, OneOf, Pipeline, Transform, custom::*, steps},
};

use super::{get, image, only, seeds, upload};
use crate::support::*;

step! {
    /// Gives each image the mean of a reference, and notes which channels were darker.
    struct MatchMean as "match_mean" {
        required {
            /// The reference's name.
            reference: String,
        }
    }
}

impl Operation for MatchMean {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let reference = step.get(&self.reference)?;
        let theirs = step.summary(reference, Summary::default())?;
        step.each_image(|step, x| {
            let own = step.summary(x, Summary::default())?;
            let spec = step.spec(x).with_lengths([1; 3]).with_data_type(DataType::I32);
            let [darker] = step.launch("compare", &[own, theirs], [spec], compare)?;
            step.set("was_darker", Role::Auxiliary, darker);
            step.pointwise(self, draws, |_| []).statistics(own).statistics(theirs).on(x)
        })
    }
}

#[cube]
impl Pointwise for MatchMean {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x - site.mean() + site.statistic(4usize)
    }
}

fn compare(client: &Client, summaries: &[DeviceArray]) -> Result<[DeviceArray; 1]> {
    let [samples, channels, ..] = summaries[0].shape();
    let output = DeviceArray::empty(client, i32::elem_type_native(), [samples, channels, 1, 1, 1])?;
    let walk = walk::WalkPlan::new(client, walk::Access::Stream, 1, output.len());
    let (own, theirs) = (summaries[0].arg(), summaries[1].arg());
    is_darker::launch(
        client,
        walk.cube_count(),
        walk.cube_dim(),
        own,
        theirs,
        output.arg(),
        walk.arg(),
    );
    Ok([output])
}

#[cube(launch)]
fn is_darker(own: &[f32], theirs: &[f32], output: &mut [i32], walk: walk::Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        for at in range_stepped(run.first, run.end, walk.lanes()) {
            output[at as usize] = i32::cast_from(own[4 * at as usize] < theirs[4 * at as usize]);
        }
    }
}

fn pairs() -> Arrays {
    let style = upload(&[2, 1, 1, 3], &[9f32, 10.0, 11.0, 0.0, 0.0, 0.0]);
    image(&[2, 1, 1, 2], &[1.0, 3.0, 1.0, 3.0]).with("Style", Role::Auxiliary, style)
}

#[test]
fn a_users_step_reads_a_reference_and_makes_an_array_of_another_form() {
    let recipe = "[[step]]\n op = 'match_mean'\n reference = 'Style'";
    let pipeline = Catalogue::new().with::<MatchMean>().recipe(recipe).unwrap();
    let arrays = pipeline.apply(pairs(), &seeds(0..2)).unwrap();
    assert_eq!(get::<f32>(&arrays, "image"), [9.0, 11.0, -1.0, 1.0]);
    assert_eq!(get::<i32>(&arrays, "was_darker"), [1, 0]);
    assert_fails_with(Pipeline::from_toml(recipe), "there is no operation `match_mean`");
    assert_fails_with(
        pipeline.plan(&seeds(0..2)).unwrap().invert(pairs(), &[1, 2]),
        "cannot be undone",
    );
}

step! {
    /// Panics when it is launched.
    struct Faulty as "faulty" {
        required {
            /// What it says.
            message: String,
        }
    }
}

impl Operation for Faulty {
    fn record(&self, _: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let message = self.message.clone();
            step.filter("fault", x, move |_| panic!("{message}"))
        })
    }
}

#[test]
fn a_panic_in_a_users_launch_is_an_error_and_the_device_works_on() {
    assert_fails_with(only(Faulty::new("no luck")).apply(pairs(), &seeds(0..2)), "no luck");
    let arrays = only(steps::BrightnessAdd::new(1.0)).apply(pairs(), &seeds(0..2)).unwrap();
    assert_eq!(get::<f32>(&arrays, "image"), [2.0, 4.0, 2.0, 4.0]);
}

#[test]
fn steps_branch_through_named_arrays_and_scratch_is_not_delivered() {
    let pipeline = only(steps::BrightnessAdd::new(1.0).named(["_shared"]))
        .then(steps::BrightnessMultiply::new(2.0).on(["_shared"]).named(["double"]))
        .then(steps::CropPad::new([1, 1]).on(["_shared"]).named(["first"]))
        .then(steps::GaussianBlur::new(1.0).on(["_shared"]));
    let launches = pipeline.explain(&pairs()).unwrap();
    assert!(launches.iter().all(|launch| launch.steps != ["gaussian_blur"]), "{launches:?}");

    let arrays = pipeline.apply(pairs(), &seeds(0..2)).unwrap();
    assert!(arrays.iter().map(|(name, ..)| name).eq(["image", "Style", "double", "first"]));
    assert_eq!(get::<f32>(&arrays, "image"), [1.0, 3.0, 1.0, 3.0]);
    assert_eq!(get::<f32>(&arrays, "double"), [4.0, 8.0, 4.0, 8.0]);
    assert_eq!(get::<f32>(&arrays, "first"), [2.0, 2.0]);
}

#[test]
fn the_alternatives_of_a_choice_share_its_named_result() {
    let add = steps::BrightnessAdd::new;
    let choice = OneOf::new().or(add(1.0)).or(add(2.0)).on(["image"]).named(["shifted"]);
    let arrays = only(choice).apply(image(&[32, 1, 1, 1], &[0.0; 32]), &seeds(0..32)).unwrap();
    assert_eq!(get::<f32>(&arrays, "image"), [0.0; 32]);
    let mut shifts = get::<f32>(&arrays, "shifted");
    shifts.sort_by(f32::total_cmp);
    shifts.dedup();
    assert_eq!(shifts, [1.0, 2.0]);

    let clash = OneOf::new().or(add(1.0).named(["a"])).or(add(2.0).named(["a"]));
    assert_fails_with(only(clash.clone()).check(), "two of its steps write `a`");
    assert_fails_with(only(clash.on(["image"])).check(), "not to both");
}

#[test]
fn arrays_that_do_not_suit_a_step_are_named() {
    let arrays = pairs().with("ids", Role::Label, upload(&[2, 1, 1, 2], &[0; 4]));
    let apply = |step| only(step).apply(arrays.clone(), &seeds(0..2));
    let gamma = || steps::Gamma::new(2.0);
    assert_fails_with(apply(gamma().on(["ct"])), "gamma: there is no array `ct`, only [\"image\"");
    assert_fails_with(apply(gamma().on(["ids"])), "gamma: `ids` holds int32, not float32");
    assert_fails_with(apply(gamma().named(["a", "b"])), "it acts on [\"image\"], but `into` is");
    assert_fails_with(Pipeline::new().apply(pairs(), &[]), "0 seeds");

    let flow = pairs().with("flow", Role::VectorField, upload(&[2, 1, 1, 2], &[0f32; 4]));
    let flip = only(steps::Flip::new([Axis::X]));
    assert_fails_with(flip.apply(flow, &seeds(0..2)), "`flow` needs 2 channels, not 1");
}

#[test]
fn a_pipeline_with_a_users_step_resumes() {
    let loader = |reference: &str, state| {
        let pipeline = only(MatchMean::new(reference));
        let builder = voxfeed::DataLoader::builder(dataset(4, |_, _| Ok(voxfeed::Sample::new(()))));
        builder.pipeline(pipeline).resume(state).first_epoch(3).build(&burn_device())
    };
    let state = Some(loader("atlas", None).unwrap().state());
    assert_eq!(loader("atlas", state.clone()).unwrap().next_epoch(), 3);
    assert_fails_with(loader("template", state), "another recipe");
}
