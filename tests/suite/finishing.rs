//! Arrays and tensors that users make themselves.

use voxfeed::{Arrays, DataType, Device, Image, prelude::*, to_tensor};

use crate::support::*;

fn squares() -> impl Dataset<Data = f32> {
    let volume = Known::noise([1, 1, 4], 0).volume;
    dataset(6, move |index, _| {
        Ok(Sample::new((index * index) as f32).image("x", Crop::aligned(&volume, [0; 3], [1; 3])))
    })
}

#[test]
fn a_finishing_step_adds_arrays_and_its_failure_names_the_samples() {
    let finish = |device: &Device, arrays: Arrays, data: &[f32]| {
        if data.contains(&16.0) {
            return Err("sixteen".into());
        }
        let shape = [data.len(), 1, 1, 1];
        Ok(arrays.with("squares", Role::Auxiliary, Image::upload(device, &shape, data)?).with(
            "blank",
            Role::Mask,
            Image::zeros(device, &shape, DataType::U8)?,
        ))
    };
    let loader = DataLoader::builder_with(squares(), finish).batch_size(3);
    let mut batches = loader.build(&burn_device()).unwrap().iter();
    let batch = batches.next().unwrap().unwrap();
    assert_eq!(floats::<4>(batch.tensor("squares").unwrap()), [0.0, 1.0, 4.0]);
    assert_eq!(floats::<4>(batch.labels("blank").unwrap().float()), [0.0; 3]);
    assert_eq!(batch.tensor::<5>("x").unwrap().dims(), [3, 1, 1, 1, 1]);
    let error = batches.next().unwrap().unwrap_err().to_string();
    assert!(error.contains("[3, 4, 5]") && error.contains("sixteen"), "{error}");
}

#[test]
fn an_image_of_floats_becomes_a_tensor_from_either_device() {
    for kernels in [device(), Device::cpu().unwrap()] {
        let image = Image::upload(&kernels, &[1, 1, 1, 3], &[1f32, 2.0, 3.0]).unwrap();
        assert_eq!(floats::<4>(to_tensor(image.clone(), &burn_device()).unwrap()), [1.0, 2.0, 3.0]);
        assert_fails_with(to_tensor::<5>(image, &burn_device()), "not floats of rank 5");
    }
    let ids = Image::zeros(&device(), &[1; 4], DataType::U8).unwrap();
    assert_fails_with(to_tensor::<4>(ids, &burn_device()), "uint8");
}
