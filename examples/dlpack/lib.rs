//! A library that hands an image to Python without a copy. take.py is its other half.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr,
};

use anyhow::Result;
use voxfeed::{Sampler, Volume, dlpark::versioned::Dlpack};

fn export(path: &CStr, device: &CStr) -> Result<Dlpack> {
    let scene = Volume::open(path.to_str()?)?;
    let [.., height, width] = scene.info().shape;
    let mut sampler = Sampler::with_cache(&device.to_str()?.parse()?, 64 << 20)?;
    Ok(sampler.read(&scene, [0, 0], [height, width])?.into_dlpack()?)
}

/// The 2D image at `path`, on `device`, as a `DLManagedTensorVersioned`. It is null after an error.
///
/// # Safety
///
/// Both arguments must be C strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn read_scene(path: *const c_char, device: *const c_char) -> *mut c_void {
    // SAFETY: the caller has promised it.
    let (path, device) = unsafe { (CStr::from_ptr(path), CStr::from_ptr(device)) };
    let tensor = export(path, device).inspect_err(|error| eprintln!("error: {error}"));
    tensor.map_or(ptr::null_mut(), |tensor| tensor.into_raw().cast())
}
