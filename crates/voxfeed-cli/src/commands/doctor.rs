//! `voxfeed doctor`: the devices, and a check of each.

use std::{
    env::consts::{ARCH, OS},
    io::{self, Write},
};

use anyhow::{Result, ensure};
use voxfeed_io::Volume;
use voxfeed_ops::{
    Crop, Device,
    sampler::{Sampler, Values},
};

/// Checks the `named` device, or else every device.
pub fn run(named: Option<Device>) -> Result<()> {
    let mut out = io::stdout();
    writeln!(out, "voxfeed {} on {OS} {ARCH}", env!("CARGO_PKG_VERSION"))?;
    if let (None, Err(error)) = (&named, Device::cuda(0)) {
        writeln!(out, "note: {error}")?;
    }

    let mut failures = 0;
    for device in named.map_or_else(|| Device::all().collect(), |device| vec![device]) {
        let client = device.client();
        let identity = &client.properties().identity;
        let verdict = self_check(&device).map_or_else(
            |error| {
                failures += 1;
                format!("FAILED: {}", voxfeed_io::full_message(&*error))
            },
            |()| "ok".into(),
        );
        writeln!(
            out,
            "{device}: {} (compiling for {}): self-check {verdict}",
            identity.name, identity.fingerprint
        )?;
    }
    ensure!(failures == 0, "the self-check failed on {failures} device(s)");
    Ok(())
}

/// Samples a ramp obliquely across a border between bricks. Trilinear sampling reproduces a ramp.
fn self_check(device: &Device) -> Result<()> {
    const SIZE: usize = 40;
    let ramp = |[z, y, x]: [f64; 3]| z + 2.0 * y + 3.0 * x;
    let voxels = (0..SIZE.pow(3)).map(|at| {
        ramp([at / SIZE / SIZE, at / SIZE % SIZE, at % SIZE].map(|index| index as f64)) as u8
    });
    let volume = Volume::from_vec(&[SIZE; 3], voxels.collect())?;

    let (origin, step) = ([29.25, 30.5, 28.0], [0.5, 0.25, 0.75]);
    let line = Crop::oriented(&volume, origin, [[0.0; 3], [0.0; 3], step], [1, 1, 12]);
    let sampled: Vec<f32> =
        Sampler::with_cache(device, 1 << 20)?.sample(&[line], Values::Float)?.to_vec()?;
    for (steps, &value) in sampled.iter().enumerate() {
        let expected = ramp(origin) + steps as f64 * ramp(step);
        ensure!(
            (f64::from(value) - expected).abs() < 1e-3,
            "the sampler gave {value} in place of {expected}"
        );
    }
    Ok(())
}
