//! Blanking boxes, and what a mask marks.

use voxfeed_kernels::labels::blank;

use crate::pipeline::custom::*;

/// Where `mask` is not 0, each image gets its sample's fill, and each label gets 0.
///
/// The mask is made once, and only if there is an array to blank.
pub fn blank_each(
    step: &mut Recorder,
    roles: &[Role],
    fills: &[Option<f64>],
    mask: impl Fn(&mut Recorder) -> Result<Node>,
) -> Result<()> {
    let mut made = None;
    step.each(roles, |step, x, role| {
        let mask = *made.insert(made.map_or_else(|| mask(step), Ok)?);
        let (own, theirs) = (step.spec(x).lengths(), step.spec(mask).lengths());
        if own != theirs {
            return Err(Error::Invalid(format!(
                "an array of {own:?} cannot be blanked by one of {theirs:?}; name the others with `on`"
            )));
        }
        let blanked = if role.holds_ids() {
            erase(step, x, mask)?
        } else {
            step.pointwise(&Fill, fills, |&fill| [fill]).field(mask).on(x)?
        };
        Ok((blanked, role))
    })
}

/// `x` with 0 wherever `mask` is not 0.
pub fn erase(step: &mut Recorder, x: Node, mask: Node) -> Result<Node> {
    let spec = step.spec(x);
    step.minding_missing(|step| {
        step.reaching(Reach::VOXEL).kernel("blank", &[x, mask], spec, |it| blank(&it[0], &it[1]))
    })
}

struct Fill;

#[cube]
impl Pointwise for Fill {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(site.field(0usize).equal(&all(0.0f32)), x, site.number(0usize))
    }
}

pub const MAX_BOXES: f64 = 32.0;

/// 1 where the site is among the `length` voxels from `start` on along `axis`, and else 0.
#[cube]
pub fn is_within(site: &Site, #[comptime] axis: usize, start: Voxels, length: Voxels) -> Voxels {
    let offset = site.position(axis) - start;
    limit((offset + all(1.0f32)).min(length - offset), all(0.0f32), all(1.0f32))
}
