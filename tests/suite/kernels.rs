//! Launchers on their own. The steps' tests compare most kernels with the reference.

use voxfeed::{
    cubecl::prelude::*,
    kernels::{
        Border, DeviceArray, Table,
        filter::SharpenFilter,
        warp::{AffineMap, Resampling, Route, Stage},
    },
    prelude::*,
};

use crate::support::*;

fn upload<T: Scalar + bytemuck::Pod>(shape: [usize; 5], voxels: &[T]) -> DeviceArray {
    DeviceArray::upload(
        &device().client(),
        T::elem_type_native(),
        shape,
        bytemuck::cast_slice(voxels),
    )
    .unwrap()
}

#[test]
fn launchers_refuse_arguments_that_do_not_fit() {
    let (table, floats) = (Table::default(), upload([2, 1, 1, 1, 1], &[0f32; 2]));
    let sharpen = SharpenFilter::new(&table, &[Some(1.0)]);
    assert_fails_with(sharpen.launch(&upload([1; 5], &[0u8])), "does not take");
    assert_fails_with(sharpen.launch(&floats), "1 sets of parameters for 2 samples");

    let route = |stage| Route::new(&table, [stage]);
    let resample = |stage| route(stage)?.resample(&floats, &[], Resampling::Linear);
    assert_fails_with(
        resample(Stage::exact(vec![AffineMap::IDENTITY; 2], [2; 3], [2; 3])),
        "cannot resample",
    );
    assert_fails_with(resample(Stage::displacement(vec![1.0; 2], [1; 3])), "lacks its field");
    assert_fails_with(
        route(Stage::affine(vec![AffineMap::scale([f64::NAN; 3])], [1; 3], [1; 3])),
        "finite",
    );
}

#[test]
fn a_border_holds_for_positions_that_a_later_stage_passes_on() {
    let shift = |x| Stage::exact(vec![AffineMap::shift([0.0, 0.0, x])], [1, 1, 4], [1, 1, 4]);
    let stages = [shift(0.0).border(Some(Border::Constant)), shift(2.0)];
    let (route, row) =
        (Route::new(&Table::default(), stages), upload([1, 1, 1, 1, 4], &[1u8, 2, 3, 4]));
    let moved = route.unwrap().resample(&row, &[], Resampling::Nearest).unwrap();
    assert_eq!(moved.download().unwrap()[..], [3, 4, 0, 0]);
}

#[test]
fn narrowing_rounds_as_the_half_crate_does() {
    use half::{bf16, f16};
    use voxfeed::{
        Image,
        kernels::precision::{Half, narrow},
    };

    let edges = [
        0.0,
        -0.0,
        f32::INFINITY,
        f32::MAX,
        65_520.0,
        2049.0,
        257.0,
        259.0,
        6e-8,
        f32::from_bits(u32::MAX),
    ];
    let mut rng = rng(1);
    for len in [0, 1, 11, 4096, 5001] {
        let random = std::iter::repeat_with(|| f32::from_bits(rng.random()));
        let values: Vec<f32> = edges.into_iter().chain(random).take(len).collect();
        let image = Image::upload(&device(), &[1, 1, 1, len], &values).unwrap();
        let bits = |half| -> Vec<u16> {
            bytemuck::pod_collect_to_vec(&narrow(image.array(), half).unwrap().download().unwrap())
        };
        for ((&value, short), brain) in values.iter().zip(bits(Half::F16)).zip(bits(Half::BF16)) {
            if value.is_nan() {
                assert!(f16::from_bits(short).is_nan() && bf16::from_bits(brain).is_nan());
            } else {
                let expected = (f16::from_f32(value).to_bits(), bf16::from_f32(value).to_bits());
                assert_eq!((short, brain), expected, "{value:e}");
            }
        }
    }
}
