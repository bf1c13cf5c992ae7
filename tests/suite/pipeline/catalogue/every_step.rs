//! What holds for every registered step.

use itertools::iproduct;
use voxfeed::{Device, pipeline::Catalogue};

use super::*;

struct Trial<'a> {
    case: &'a Case,
    shape: &'a [usize],
    voxels: &'a [f32],
}

impl Trial<'_> {
    fn pipeline(&self, more: &str) -> Pipeline {
        self.case.pipeline(self.shape.len() - 2, more).unwrap_or_else(|error| self.fail(error))
    }

    fn fail(&self, reason: impl std::fmt::Display) -> ! {
        panic!("{} on {:?}: {reason}", self.case.name, self.shape)
    }

    fn try_on(
        &self,
        device: &Device,
        pipeline: &Pipeline,
        samples: Range<usize>,
    ) -> voxfeed::Result<Results> {
        let (len, shape) = (
            self.shape[1..].iter().product::<usize>(),
            [&[samples.len()], &self.shape[1..]].concat(),
        );
        let voxels = &self.voxels[samples.start * len..samples.end * len];
        let arrays = self.case.upload(device, &shape, voxels).unwrap();
        Ok(download(&pipeline.apply(arrays, &seeds(samples.start as u64..samples.end as u64))?))
    }

    fn run(&self, pipeline: &Pipeline) -> Results {
        self.try_on(&device(), pipeline, 0..self.shape[0]).unwrap_or_else(|error| self.fail(error))
    }

    fn check(&self) {
        let (pipeline, name) = (self.pipeline(""), &self.case.name);
        let results = self.run(&pipeline);
        assert!(
            results.iter().flat_map(|it| &it.3).all(|it| it.is_finite()),
            "{name} is not finite"
        );
        let reread = Pipeline::from_toml(&pipeline.to_toml()).unwrap();
        assert_eq!(reread.to_toml(), pipeline.to_toml());
        assert!(self.run(&reread) == results, "{name} differs from one run to the next");
        self.check_alone(&pipeline, &results);
        self.check_chance();
    }

    /// Each sample is what the CPU makes of it alone. Lists have a test of their own, in `analysis`.
    fn check_alone(&self, pipeline: &Pipeline, batch: &Results) {
        for sample in 0..self.shape[0] {
            let alone = self.try_on(&Device::cpu().unwrap(), pipeline, sample..sample + 1).unwrap();
            let pairs = batch.iter().zip_eq(&alone).filter(|(it, _)| it.1 != Role::List);
            for ((name, .., batched), (.., alone)) in pairs {
                let batched = batched[sample * alone.len()..][..alone.len()].iter();
                let context = format!("`{name}` of {} on {:?}", self.case.name, self.shape);
                assert_agrees(&batched.map(|&it| it as f32).collect_vec(), alone, &context);
            }
        }
    }

    /// With `p = 0` nothing changes, and idle samples can share a batch with others, unless the step
    /// says that it must fire.
    fn check_chance(&self) {
        match self.try_on(&device(), &self.pipeline("p = 0"), 0..self.shape[0]) {
            Err(error) if error.to_string().contains("must fire for every sample") => {}
            Err(error) => self.fail(error),
            Ok(results) => {
                let before = self.case.before.iter().map(|step| format!("{{ {step} }}")).join(", ");
                let before = Pipeline::from_toml(&format!("step = [{before}]")).unwrap();
                assert!(
                    results == self.run(&before),
                    "{} changes a sample at p = 0",
                    self.case.name
                );
                let sometimes = self.pipeline("p = 0.5");
                self.check_alone(&sometimes, &self.run(&sometimes));
            }
        }
    }
}

/// The last sample is constant.
fn check_all(shape: &[usize]) {
    let (mut voxels, len) = (noise(shape), shape[1..].iter().product::<usize>());
    voxels[shape[0].saturating_sub(1) * len..].fill(0.75);
    for case in cases().iter().filter(|case| shape.len() == 4 || !case.is_2d) {
        // Colours start from one channel.
        let as_samples = [&[shape[0] * shape[1], 1], &shape[2..]].concat();
        let is_grey = case.name.contains("rgb");
        Trial { case, shape: if is_grey { &as_samples } else { shape }, voxels: &voxels }.check();
    }
}

#[test]
fn every_registered_step_has_a_case() {
    let registered = Catalogue::new().operations().into_iter().map(|it| it.name).collect_vec();
    assert_eq!(cases().iter().map(|it| &it.name).sorted().collect_vec(), registered);
}

#[test]
fn odd_volumes_of_two_channels() {
    check_all(&[3, 2, 5, 7, 9]);
}

#[test]
fn images_of_whole_vectors() {
    check_all(&[2, 1, 11, 32]);
}

#[test]
fn single_voxels() {
    check_all(&[2, 1, 1, 1, 1]);
}

/// `text` with each of its numbers in turn replaced.
fn with_each_number(text: &str, value: impl Fn(f64) -> String) -> Vec<String> {
    let words = text.split_inclusive([' ', ',', '[', ']']).collect_vec();
    let replace = |(at, word): (usize, &&str)| {
        let number = word.trim_end_matches([' ', ',', ']']);
        let value = &*value(number.parse().ok()?);
        Some([&words[..at], &[value, &word[number.len()..]], &words[at + 1..]].concat().concat())
    };
    words.iter().enumerate().filter_map(replace).collect()
}

#[test]
fn each_sample_has_its_own_draw_of_each_number() {
    let either = |number: f64| {
        let other = if number.fract() == 0.0 { number - 1.0 } else { number / 2.0 };
        format!("{{ choice = [{number}, {other}] }}")
    };
    let mut drawn = 0;
    for case in cases() {
        let shape: &[usize] = if case.is_2d { &[6, 1, 11, 32] } else { &[6, 1, 5, 7, 9] };
        for with in with_each_number(&case.with, either) {
            let case = Case { with, in_2d: None, ..case.clone() };
            let trial = Trial { case: &case, shape, voxels: &noise(shape) };
            // Some numbers, such as a shape, cannot be drawn.
            let Ok(pipeline) = case.pipeline(shape.len() - 2, "") else { continue };
            let Ok(batch) = trial.try_on(&device(), &pipeline, 0..shape[0]) else { continue };
            trial.check_alone(&pipeline, &batch);
            drawn += 1;
        }
    }
    assert!(drawn > 70, "{drawn}");
}

#[test]
fn an_extreme_parameter_is_refused_by_name_or_gives_finite_voxels() {
    let mut faults = Vec::new();
    for (case, value) in iproduct!(cases(), ["nan", "-inf", "-1", "0", "1e300", "4294967296"]) {
        let shape: &[usize] = if case.is_2d { &[1, 1, 11, 32] } else { &[1, 1, 5, 7, 9] };
        for with in with_each_number(&case.with, |_| value.into()) {
            let case = Case { with, in_2d: None, ..case.clone() };
            let trial = Trial { case: &case, shape, voxels: &noise(shape) };
            let pipeline = case.pipeline(shape.len() - 2, "");
            let is_its_step =
                |name: &str| name == case.name || case.with.contains(&format!("op = '{name}'"));
            let fault = match pipeline.and_then(|it| Ok(trial.try_on(&device(), &it, 0..1)?)) {
                Ok(results) if results.iter().flat_map(|it| &it.3).all(|it| it.is_finite()) => {
                    continue;
                }
                Ok(_) => "not finite".into(),
                Err(error) if error.to_string().split(": ").any(is_its_step) => continue,
                Err(error) => error.to_string(),
            };
            faults.push(format!("{} with {}: {fault}", case.name, case.with));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn nan_and_infinity_never_reach_another_sample() {
    for case in cases() {
        let shape: &[usize] = if case.is_2d { &[3, 1, 11, 32] } else { &[3, 1, 5, 7, 9] };
        let (clean, len) = (noise(shape), shape[1..].iter().product::<usize>());
        let mut spoilt = clean.clone();
        // The middle sample's first and last voxels lie beside its neighbours'.
        (spoilt[len], spoilt[len + 99], spoilt[2 * len - 1]) =
            (f32::NAN, f32::NEG_INFINITY, f32::INFINITY);
        let outer_samples = |voxels| {
            let trial = Trial { case: &case, shape, voxels };
            let arrays = trial.run(&trial.pipeline("")).into_iter().filter(|it| it.1 != Role::List);
            let outer = |all: Vec<f64>| [&all[..all.len() / 3], &all[all.len() / 3 * 2..]].concat();
            arrays.map(|(.., values)| outer(values)).collect_vec()
        };
        assert!(outer_samples(&spoilt) == outer_samples(&clean), "{}", case.name);
    }
}

#[test]
fn an_empty_batch_stays_empty() {
    for case in cases() {
        let shape: &[usize] = if case.is_2d { &[0, 1, 3, 5] } else { &[0, 1, 2, 3, 5] };
        let trial = Trial { case: &case, shape, voxels: &[] };
        assert!(trial.run(&trial.pipeline("")).iter().all(|it| it.3.is_empty()), "{}", case.name);
    }
}

#[test]
fn an_image_without_voxels_gives_a_result_or_an_error() {
    let outcomes = cases().into_iter().map(|case| {
        let shape: &[usize] = if case.is_2d { &[2, 1, 3, 0] } else { &[2, 1, 3, 0, 3] };
        let trial = Trial { case: &case, shape, voxels: &[] };
        (trial.try_on(&device(), &trial.pipeline(""), 0..2).is_err(), case.name)
    });
    let refused =
        outcomes.filter(|(is_refused, _)| *is_refused).map(|(_, name)| name).collect_vec();
    assert_eq!(refused, ["crop_pad", "foreground_crop", "random_resized_crop", "resize"]);
}

#[test]
fn ready_recipes_change_the_image_and_keep_the_ids() {
    let (volume, plane): (&[usize], &[usize]) = (&[24, 1, 6, 7, 9], &[24, 3, 9, 9]);
    let ready = [
        (Pipeline::nnunet(), volume),
        (Pipeline::scroll_ct(), volume),
        (Pipeline::satellite(), plane),
    ];
    for (pipeline, shape) in ready {
        let ids = noise(shape).iter().map(|&it| if it > 0.5 { 7u8 } else { 0 }).collect_vec();
        let results = pipeline.apply(labelled(shape, &ids), &seeds(0..24)).unwrap();
        let image = get::<f32>(&results, "image");
        assert!(image != noise(shape) && image.iter().all(|it| it.is_finite()));
        assert_eq!(
            get::<u8>(&results, "label").into_iter().unique().sorted().collect_vec(),
            [0, 7]
        );
    }
}
