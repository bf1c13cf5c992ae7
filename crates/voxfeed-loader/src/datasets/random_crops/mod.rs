mod class_share;
mod locality;

use std::array::from_fn;

use rand::RngExt;
use voxfeed_ops::SampleRng;

use self::{
    class_share::ClassShare,
    locality::{Locality, Region, cell_of},
};
use super::{Case, Class, Place, weights::Weights};
use crate::{BoxError, Context, Dataset, Error, Fingerprint, Result, Sample, error::ensure};

/// The most crops that one sample tries, to find one with enough valid voxels.
const MAX_CROPS_TRIED: usize = 4096;
/// With so many crops for each case, an epoch reads nearly every case.
const CROPS_TO_MEET_ALL: u64 = 2;

/// Boxes at random places in [`Case`]s, which by default are drawn in proportion to their size.
///
/// A crop lies within its case. Along an axis where the volume is shorter, the volume is centred
/// in the crop, between fill values.
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomCrops {
    cases: Vec<Case>,
    weights: Weights,
    /// Whether the weights are the user's, and not the cases' sizes.
    is_weighted: bool,
    shape: [usize; 3],
    len: u64,
    class_shares: Vec<ClassShare>,
    min_valid: f64,
    locality: Option<Locality>,
}

impl RandomCrops {
    /// A dataset of `len` crops of `shape` in each epoch.
    ///
    /// # Errors
    ///
    /// If there is no case, or `shape` lacks a side from 1 to 2^24 for each axis or does not fit a
    /// case's region.
    pub fn new(
        cases: impl IntoIterator<Item = Case>,
        shape: impl AsRef<[usize]>,
        len: u64,
    ) -> Result<Self> {
        let cases = Case::of_dataset(cases);
        let shape = Case::common_crop_shape(&cases, shape.as_ref())?;
        let size = |case: &Case| case.shape.iter().map(|&length| length as f64).product();
        let weights = cases.iter().map(size).collect();
        let (is_weighted, class_shares, min_valid, locality) = Default::default();
        Ok(Self { cases, weights, is_weighted, shape, len, class_shares, min_valid, locality })
    }

    /// Draws all cases equally often, whatever their sizes.
    pub fn cases_equally(self) -> Self {
        let weights = self.cases.iter().map(|_| 1.0).collect();
        Self { weights, is_weighted: true, ..self }
    }

    /// Draws the cases in proportion to `weights`, whatever their sizes.
    ///
    /// # Errors
    ///
    /// If there is not one weight for each case, a weight is negative or not finite, or all are 0.
    pub fn case_weights(self, weights: impl AsRef<[f64]>) -> Result<Self> {
        let (given, cases) = (weights.as_ref(), self.cases.len());
        ensure(given.len() == cases, || {
            format!("{cases} cases cannot have {} weights", given.len())
        })?;
        for (case, weight) in self.cases.iter().zip(given) {
            ensure((0.0..f64::INFINITY).contains(weight), || {
                format!("{}: its weight {weight} is negative or not finite", case.grid().location)
            })?;
        }
        let weights: Weights = given.iter().copied().collect();
        ensure(weights.total().is_normal(), || {
            format!("the cases' weights add up to {}", weights.total())
        })?;
        Ok(Self { weights, is_weighted: true, ..self })
    }

    /// Lays `share` of the crops over a voxel of the [foreground](Class::Foreground), as
    /// [`around`](Self::around) does for any class.
    ///
    /// # Errors
    ///
    /// If the shares are out of range, or no case has labels of one channel.
    pub fn foreground(self, share: f64) -> Result<Self> {
        self.around(Class::Foreground, share)
    }

    /// Lays `share` of the crops over a voxel of `class`. The shares of all classes must not exceed 1.
    ///
    /// Such a crop draws a case that has the class, and then one of those voxels in the case's first
    /// label. A case is indexed when it is first drawn, and its index is kept on disk.
    ///
    /// If some cases were [given an index](Case::indexed), the voxel is instead drawn evenly from all
    /// voxels of the class in those cases.
    ///
    /// # Errors
    ///
    /// If the shares are out of range, no case has labels of one channel, a given index was built
    /// without `class`, or no given index has a voxel of it.
    pub fn around(mut self, class: Class, share: f64) -> Result<Self> {
        let total =
            share + self.class_shares.iter().map(|class_share| class_share.share).sum::<f64>();
        // Shares such as 0.1 may add up to a hair more than 1.
        ensure(share >= 0.0 && total <= 1.0 + 1e-9, || {
            format!("the share {share} of {class} is negative, or brings all shares above 1")
        })?;
        self.class_shares.push(ClassShare::new(class, share, &self.cases)?);
        Ok(self)
    }

    /// Takes only crops in which at least `share` of the first image's voxels are not missing, in
    /// each channel. That is counted on the device, before the pipeline moves the crop.
    ///
    /// A sample fails if none of 4,096 crops that it tries has enough.
    ///
    /// # Errors
    ///
    /// If `share` is not between 0 and 1.
    pub fn min_valid(self, share: f64) -> Result<Self> {
        ensure((0.0..=1.0).contains(&share), || {
            format!("the share {share} of valid voxels is not between 0 and 1")
        })?;
        Ok(Self { min_valid: share, ..self })
    }

    /// Fetches and decodes less of data that no cache holds, by taking `crops` crops from each region.
    ///
    /// The regions, and how many of them take turns, follow from the chunks and the crop's shape.
    /// Each crop is as likely as it is without locality, but those of a region overlap.
    ///
    /// # Errors
    ///
    /// If `crops` is 0.
    pub fn chunk_locality(self, crops: u32) -> Result<Self> {
        ensure(crops > 0, || "locality needs at least one crop from each region".into())?;
        let locality = (crops > 1).then(|| Locality::of_chunks(&self.cases, self.shape, crops));
        if let Some(Locality { mixed, .. }) = locality
            && u64::from(crops) > self.len.div_ceil(mixed.into())
        {
            tracing::warn!(
                "with a locality of {crops}, an epoch sees hardly more than {mixed} regions"
            );
        }
        Ok(Self { locality, ..self })
    }

    /// Takes `crops` crops from each `region`, as [`chunk_locality`](Self::chunk_locality) does from
    /// regions of its own choice.
    ///
    /// `mixed` regions are open at once and take turns, so make that at least the batch size, and
    /// let the caches hold them all. Regions are placed as crops otherwise are.
    ///
    /// # Errors
    ///
    /// If `region` has other axes than a crop or is smaller, or `crops` or `mixed` is 0.
    pub fn locality(mut self, region: impl AsRef<[usize]>, crops: u32, mixed: u32) -> Result<Self> {
        let given = region.as_ref();
        let region = self.cases[0].with_z("a region's shape", given, 1)?;
        ensure((0..3).all(|axis| region[axis] >= self.shape[axis]), || {
            format!("a region of {given:?} is smaller than a crop")
        })?;
        ensure(crops > 0 && mixed > 0, || "locality needs at least one crop and region".into())?;
        self.locality = Some(Locality { region: Region::Box(region), crops, mixed });
        Ok(self)
    }

    fn draw_class(&self, rng: &mut SampleRng) -> Option<&ClassShare> {
        let mut point = rng.random::<f64>();
        self.class_shares.iter().find(|class_share| {
            point -= class_share.share;
            point < 0.0
        })
    }

    /// Draws a case, and with a class one of its voxels.
    async fn draw_case(
        &self,
        class_share: Option<&ClassShare>,
        rng: &mut SampleRng,
        context: &Context,
    ) -> Result<(usize, Option<[i64; 3]>)> {
        let Some(class_share) = class_share else { return Ok((self.weights.draw(rng), None)) };
        let (number, voxel) = class_share.draw((&self.cases, &self.weights), rng, context).await?;
        Ok((number, Some(voxel)))
    }

    /// Places a crop in `case`, over `voxel` if there is one. `shared` draws its region, or without
    /// locality the crop itself.
    fn place(
        &self,
        case: &Case,
        voxel: Option<[i64; 3]>,
        shared: &mut SampleRng,
        own: &mut SampleRng,
    ) -> [i64; 3] {
        let shape = self.shape;
        let origin = match self.locality.map(|locality| locality.region) {
            None => place_box(case, shape, voxel, shared),
            Some(Region::Box(region)) => {
                let corner = place_box(case, region, voxel, shared);
                from_fn(|axis| {
                    match region[axis].min(case.shape[axis]).saturating_sub(shape[axis]) {
                        0 => corner[axis],
                        slack => corner[axis] + own.random_range(0..=slack as i64),
                    }
                })
            }
            Some(Region::Chunks) if voxel.is_some() => place_box(case, shape, voxel, own),
            Some(Region::Chunks) => {
                // A cell is as likely as it has crops, so that all crops stay equally likely.
                let cell = cell_of(case, shape, place_box(case, shape, None, shared));
                from_fn(|axis| {
                    let ([first, last], [low, high]) = (origins(case, shape, axis), cell[axis]);
                    own.random_range(first.max(low)..=last.min(high))
                })
            }
        };
        // A case that is shorter than the crop lies in its middle.
        from_fn(|axis| origin[axis] - shape[axis].saturating_sub(case.shape[axis]) as i64 / 2)
    }

    async fn is_valid_enough(
        &self,
        Place { case, origin }: Place,
        context: &Context,
    ) -> Result<bool> {
        let crop =
            (self.min_valid > 0.0).then(|| self.cases[case].crop_with_gaps(origin, self.shape));
        let Some(crop) = crop.flatten() else { return Ok(true) };
        Ok(context.valid_share(crop).await? >= self.min_valid)
    }
}

impl Dataset for RandomCrops {
    type Data = Place;

    fn len(&self) -> u64 {
        self.len
    }

    async fn sample(&self, _: u64, context: &mut Context) -> Result<Sample<Place>, BoxError> {
        if self.len / CROPS_TO_MEET_ALL >= self.cases.len() as u64 {
            let drawn = self.cases.iter().enumerate().filter(|it| !self.weights.is_zero(it.0));
            context.will_read(self, drawn.flat_map(|(_, case)| case.volumes()));
        }
        let mut rng = match self.locality {
            Some(Locality { crops, mixed, .. }) => context.region_rng(crops, mixed),
            None => context.rng().clone(),
        };
        // Drawn once, or the classes' shares would depend on how often their crops are turned down.
        let class_share = self.draw_class(&mut rng);
        let mut last_case = 0;
        for _ in 0..MAX_CROPS_TRIED {
            let (number, voxel) = self.draw_case(class_share, &mut rng, context).await?;
            let case = &self.cases[number];
            let origin = self.place(case, voxel, &mut rng, context.rng());
            if self.locality.is_none() {
                // A dataset that wraps this one goes on with fresh numbers.
                *context.rng() = rng.clone();
            }
            let place = Place { case: number, origin };
            if self.is_valid_enough(place, context).await? {
                return Ok(case.sample(place, self.shape, context).await?);
            }
            last_case = place.case;
        }
        let (share, last) = (self.min_valid, &self.cases[last_case].grid().location);
        let reason = format!(
            "none of {MAX_CROPS_TRIED} crops has a share of {share} of valid voxels, of which padding has none; the last was of {last}"
        );
        Err(Error::Invalid(reason).into())
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.bytes("random crops").floats(self.shape.map(|side| side as f64));
        self.cases.iter().for_each(|case| case.fingerprint(fingerprint));
        self.class_shares.iter().for_each(|class_share| class_share.fingerprint(fingerprint));
        if self.is_weighted {
            fingerprint.bytes("weights").floats(self.weights.running_totals());
        }
        if self.min_valid > 0.0 {
            fingerprint.bytes("valid").floats([self.min_valid]);
        }
        self.locality.iter().for_each(|locality| locality.fingerprint(&self.cases, fingerprint));
    }
}

/// The first and last origin along `axis` of a box of `shape`, or of as much of it as `case` has room for.
fn origins(case: &Case, shape: [usize; 3], axis: usize) -> [i64; 2] {
    let first = case.origin[axis];
    [first, first + case.shape[axis].saturating_sub(shape[axis]) as i64]
}

/// Places a box of `shape` at random, over `voxel` if there is one.
fn place_box(
    case: &Case,
    shape: [usize; 3],
    voxel: Option<[i64; 3]>,
    rng: &mut SampleRng,
) -> [i64; 3] {
    from_fn(|axis| {
        let ([first, last], side) = (origins(case, shape, axis), shape[axis].min(case.shape[axis]));
        match voxel {
            Some(voxel) => (voxel[axis] - rng.random_range(0..side as i64)).clamp(first, last),
            None => rng.random_range(first..=last),
        }
    })
}
