use voxfeed::{
    DataType, Image, analysis,
    dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice},
    kernels::DevicePointer,
    pipeline::steps::ToFloat,
};

use crate::support::*;

#[test]
fn an_export_describes_the_images_own_buffer() {
    let cases = [
        (DataType::Bool, DLDataType::BOOL),
        (DataType::U8, DLDataType::U8),
        (DataType::I16, DLDataType::I16),
        (DataType::U64, DLDataType::U64),
        (DataType::F16, DLDataType::scalar(DLDataTypeCode::FLOAT, 16)),
        (DataType::F32, DLDataType::F32),
    ];
    let place = device().cuda_index().map_or(DLDevice::CPU, |index| DLDevice::cuda(index as i32));
    for (data_type, expected) in cases {
        let image = Image::zeros(&device(), &[2, 3, 5, 7], data_type).unwrap();
        let export = image.clone().into_dlpack().unwrap();
        let tensor = export.validate_export().unwrap();
        assert_eq!(tensor.shape(), [2, 3, 5, 7]);
        assert_eq!(tensor.strides(), Some(&[105, 35, 7, 1][..]));
        assert!(tensor.dtype().matches(expected), "{data_type}");
        assert_eq!(<(u32, i32)>::from(tensor.device()), place.into());
        let own = DevicePointer::of(image.array().client(), image.array().handle()).unwrap();
        assert_eq!(
            (tensor.data_ptr(), tensor.byte_offset()),
            (own.address().cast_const().cast(), 0)
        );
    }
    let empty = Image::zeros(&device(), &[1, 1, 0, 3], DataType::U8).unwrap();
    assert!(empty.into_dlpack().unwrap().validate_export().unwrap().data_ptr().is_null());
}

#[test]
fn an_export_is_ready_and_outlives_its_image() {
    let known = Known::noise([40, 50, 60], 1);
    let image = sampler(TINY_CACHE).read(&known.volume, [0; 3], known.shape).unwrap();
    // Nothing else waits for this launch.
    let export = analysis::apply(ToFloat::new(), &image).unwrap().into_dlpack().unwrap();
    let tensor = export.validate_export().unwrap();
    let check = || {
        if device().cuda_index().is_none() {
            // SAFETY: the export lives, and nothing writes to its buffer.
            let floats = unsafe { tensor.cpu_slice::<f32>() }.unwrap();
            assert!(floats.iter().copied().eq(known.voxels.iter().map(|&it| f32::from(it))));
        }
    };
    check();

    // These would take its memory, if that were free.
    let others = [(); 20].map(|()| Image::zeros(&device(), &[1, 1, 40, 50, 60], DataType::F32));
    for other in others {
        let other = other.unwrap().into_dlpack().unwrap();
        assert_ne!(other.validate_export().unwrap().data_ptr(), tensor.data_ptr());
    }
    check();
}
