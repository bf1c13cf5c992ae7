//! Datasets that look at the volume, or wait, before they choose.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use voxfeed::{
    Arrays, Image, Reduction, Role, Seed, Values, analysis::structure_tensor_at, prelude::*,
};

use crate::support::*;

/// Follows a pointer that is stored in the volume, to the voxel that it names.
struct Pointers(Volume);

impl Dataset for Pointers {
    type Data = i64;

    fn len(&self) -> u64 {
        64
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<i64>, BoxError> {
        let at = |x| Crop::aligned(&self.0, [0, 0, x], [1; 3]);
        let first = context.probe(at(index as i64)).await?[0];
        let second = context.probe_labels(at(first as i64)).await?[0];
        tokio::time::sleep(Duration::from_millis(index % 3)).await;
        Ok(Sample::new(second).image("x", at(second)))
    }
}

#[test]
fn the_probes_of_a_batch_share_a_launch() {
    let next = |x: usize| (5 * x + 3) % 64;
    let volume = Known::new([1, 1, 64], |[.., x]| next(x) as u8).volume;
    let loader =
        DataLoader::builder(Pointers(volume)).batch_size(16).build(&burn_device()).unwrap();
    for batch in loader.iter().map(Result::unwrap) {
        let voxels = floats::<5>(batch.tensor("x").unwrap());
        for ((&index, &second), voxel) in batch.indices().iter().zip(batch.data()).zip(voxels) {
            let expected = next(next(index as usize));
            assert_eq!((second, voxel), (expected as i64, next(expected) as f32));
        }
    }
    // Three for each of four batches, though answers may come back in two halves.
    let launches = loader.statistics().sampler.launches;
    assert!((12..64).contains(&launches), "{launches}");
}

struct Reduced(Volume, Reduction);

impl Dataset for Reduced {
    type Data = Vec<f32>;

    fn len(&self) -> u64 {
        3
    }

    async fn sample(
        &self,
        index: u64,
        context: &mut Context,
    ) -> Result<Sample<Vec<f32>>, BoxError> {
        let pair = Crop::aligned(&self.0, [0, 0, 256 * index as i64], [1, 1, 2]);
        Ok(Sample::new(context.probe_reduced(pair, &self.1).await?))
    }
}

#[test]
fn a_reduction_runs_on_the_device_and_a_failed_probe_spares_the_others() {
    let zarr = RawZarr::new([1, 1, 768], [1, 1, 256], 0);
    zarr.put("0.0.0", &[[2, 6]; 128].concat());
    zarr.put("0.0.1", b"short");
    zarr.put("0.0.2", &[[9, 1]; 128].concat());
    let shapes = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&shapes);
    let standardise = Reduction::new(move |image| {
        noted.lock().unwrap().push(image.shape());
        let seeds = vec![Seed::new(0); image.shape()[0]];
        let arrays = Arrays::default().with("x", Role::Image, image);
        let arrays = Pipeline::new().then(Normalize::z_score()).apply(arrays, &seeds)?;
        Ok(arrays.into_iter().next().unwrap().2)
    });
    let load = |reduction, skips| {
        let builder = DataLoader::builder(Reduced(zarr.open(), reduction)).batch_size(3);
        builder.skip_failures(skips).build(&burn_device()).unwrap().iter().next().unwrap()
    };
    assert_eq!(load(standardise.clone(), 1).unwrap().data(), [[-1.0, 1.0], [1.0, -1.0]]);
    assert_eq!(*shapes.lock().unwrap(), [[2, 1, 1, 1, 2]]);
    assert_fails_with(load(standardise, 0), "sample 1: ");
    assert_fails_with(
        load(Reduction::new(|_| panic!("no kernel")), 0),
        "sample 0: a probe failed: panicked",
    );
}

#[test]
fn a_reduction_at_points_is_given_each_probes_own() {
    let volume = Known::noise([12, 13, 14], 1).volume;
    let tensor_at =
        |image: &Image, points: &Image| structure_tensor_at(image, points, 1.0, 1.0, 3.0);
    let whole = Crop::aligned(&volume, [0; 3], [12, 13, 14]);
    let dataset = AtPoints(whole.clone(), Reduction::at_points(move |a, b| Ok(tensor_at(a, b)?)));
    let loader = DataLoader::builder(dataset).batch_size(3).build(&burn_device()).unwrap();
    let batch = loader.iter().next().unwrap().unwrap();

    let image = sampler(ROOMY_CACHE).sample(&[whole], Values::Float).unwrap();
    let points = image.beside(&[1, 1, 3, 3], POINTS.as_flattened()).unwrap();
    assert_eq!(batch.data().concat(), tensor_at(&image, &points).unwrap().to_vec::<f32>().unwrap());
}

const POINTS: [[f32; 3]; 3] = [[0.0, 3.0, 13.0], [5.0, 6.0, 7.0], [11.0, 2.0, 1.0]];

struct AtPoints(Crop, Reduction);

impl Dataset for AtPoints {
    type Data = Vec<f32>;

    fn len(&self) -> u64 {
        3
    }

    async fn sample(
        &self,
        index: u64,
        context: &mut Context,
    ) -> Result<Sample<Vec<f32>>, BoxError> {
        Ok(Sample::new(context.probe_at(self.0.clone(), POINTS[index as usize], &self.1).await?))
    }
}
