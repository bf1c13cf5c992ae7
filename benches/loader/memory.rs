//! What a loader takes beyond the idle process, under tight budgets and with a consumer that lags.

use std::{process::Command, thread, time::Duration};

use anyhow::Result;
use voxfeed::{burn_device, datasets::Case};
use voxfeed_benches::{Holdings, Report};

use crate::{Workload, ours};

const MIB: usize = 1 << 20;
const DEVICE_CACHE_MIB: usize = 1024;
const PREFETCH_MIB: usize = 256;
const HOST_CACHE_MIB: usize = 128;

pub fn measure(workload: &Workload, report: &mut Report) -> Result<()> {
    let (case, device) = (Case::new("ct", workload.volume.clone()), burn_device(&workload.device));
    // The idle process has started the device and compiled the kernels.
    let warm_up = ours::builder(case.clone(), 16, 2)?.device_cache_bytes(MIB).build(&device)?;
    warm_up.iter().try_for_each(|batch| ours::take(batch).map(drop))?;
    device.sync()?;
    drop(warm_up);
    let idle = [Holdings::now()?.mib, gpu_mib(workload)?];

    let loader = ours::builder(case, workload.side, workload.batches)?
        .prefetch(64)
        .prefetch_bytes(PREFETCH_MIB * MIB)
        .device_cache_bytes(DEVICE_CACHE_MIB * MIB)
        .host_cache_bytes(HOST_CACHE_MIB * MIB)
        .build(&device)?;
    let mut peak = idle;
    for (number, batch) in loader.iter().enumerate() {
        let _held = ours::take(batch)?;
        // As a training step would. An idle Burn puts off freeing the tensors that were dropped.
        device.sync()?;
        if number % 32 == 31 {
            thread::sleep(Duration::from_millis(200));
            peak[1] = peak[1].max(gpu_mib(workload)?);
        }
        peak[0] = peak[0].max(Holdings::now()?.mib);
    }
    report.note("budgets, MiB", (DEVICE_CACHE_MIB + PREFETCH_MIB + HOST_CACHE_MIB) as f64);
    report.note("peak on the host, MiB", peak[0] - idle[0]);
    report.note("peak on the GPU, MiB", peak[1] - idle[1]);
    drop(loader);
    device.sync()?;
    report.note("left on the GPU after the drop, MiB", gpu_mib(workload)? - idle[1]);
    Ok(())
}

fn gpu_mib(workload: &Workload) -> Result<f64> {
    let Some(index) = workload.device.cuda_index() else { return Ok(0.0) };
    let query =
        ["--query-gpu=memory.used", "--format=csv,noheader,nounits", &format!("--id={index}")];
    Ok(String::from_utf8(Command::new("nvidia-smi").args(query).output()?.stdout)?
        .trim()
        .parse()?)
}
