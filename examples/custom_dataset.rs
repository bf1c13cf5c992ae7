//! A dataset of one's own: it starts from rough clicks, probes the scan for the bead near each,
//! and asks for a crop that is centred on it.

use burn::Tensor;
use voxfeed::{Fingerprint, prelude::*};

struct Beads {
    scan: Volume,
    clicks: Vec<[i64; 3]>,
}

impl Dataset for Beads {
    /// Where the bead really is.
    type Data = [i64; 3];

    fn len(&self) -> u64 {
        self.clicks.len() as u64
    }

    async fn sample(
        &self,
        index: u64,
        context: &mut Context,
    ) -> Result<Sample<[i64; 3]>, BoxError> {
        let [z, y, x] = self.clicks[index as usize].map(|at| at - 2);
        let near = context.probe(Crop::aligned(&self.scan, [z, y, x], [5; 3])).await?;
        let (at, _) = (0..).zip(near).max_by(|a, b| a.1.total_cmp(&b.1)).ok_or("an empty probe")?;
        let bead = [z + at / 25, y + at / 5 % 5, x + at % 5];
        Ok(Sample::new(bead).image("ct", Crop::aligned(&self.scan, bead.map(|at| at - 4), [9; 3])))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.volume(&self.scan).floats(self.clicks.iter().flatten().map(|&at| at as f64));
    }
}

fn main() -> Result<(), BoxError> {
    // A bead at every sixteenth voxel of the diagonal, and a click beside each.
    let mut voxels = vec![10u8; 128 * 128 * 128];
    (8..128).step_by(16).for_each(|at| voxels[(at * 128 + at) * 128 + at] = 200);
    let clicks = (8..128).step_by(16).map(|at| [at + 1, at - 2, at]).collect();
    let beads = Beads { scan: Volume::from_vec(&[128; 3], voxels)?, clicks };

    let device = voxfeed::burn_device(&voxfeed::Device::best()?);
    let loader = DataLoader::builder(beads).batch_size(4).shuffle(true).build(&device)?;
    for batch in loader.iter() {
        let batch = batch?;
        let ct: Tensor<5> = batch.tensor("ct")?;
        let dimmest_centre: f32 = ct.slice([0..4, 0..1, 4..5, 4..5, 4..5]).min().into_scalar();
        assert_eq!(dimmest_centre, 200.0);
        println!("samples {:?} are centred on {:?}", batch.indices(), batch.data());
    }
    println!("{}", loader.statistics());
    Ok(())
}
