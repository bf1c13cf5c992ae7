//! Targets that compare each voxel's id with those of its neighbours.

use voxfeed_io::DataType;
use voxfeed_kernels::labels::{Neighbours, Relation};

use super::roles::LABELS;
use crate::pipeline::{Offsets, custom::*};

/// Adds the mask of `relation` beside each label, and beside that mask `.valid`. Without `offsets`,
/// the neighbours lie these `steps` away along each axis.
pub fn compare(
    step: &mut Recorder,
    relation: Relation,
    offsets: &Offsets,
    steps: &[i32],
) -> Result<()> {
    step.each(LABELS, |step, x, _| {
        step.expect_always("adds arrays")?;
        let (spec, data_type) = (step.spec(x), step.spec(x).data_type());
        if data_type.is_float() {
            return Err(Error::Invalid(format!("it takes a label of integers, not {data_type}")));
        }
        let offsets = offsets.or_along_axes(spec.rank(), steps)?;
        let neighbours = Neighbours::new(step.table(), relation, &offsets, &step.unlabelled_ids(x));
        let masks = spec
            .with_channels(spec.channels() * neighbours.channels())
            .with_data_type(DataType::U8);
        let [holds, valid] = step
            .reaching(Reach::VOXEL.including(offsets.iter().copied()))
            .launch("neighbours", &[x], [masks; 2], move |_, x| Ok(neighbours.launch(&x[0])?))?;
        if relation == Relation::SameObject {
            step.forbid_moving(holds);
        }
        step.companions.push(("valid".into(), Role::Mask, valid));
        Ok((holds, Role::Mask))
    })
}
