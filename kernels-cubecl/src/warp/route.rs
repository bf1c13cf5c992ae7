//! The host's side of following voxels back through geometric steps.

use cubecl::prelude::*;

use super::{
    Stage,
    stage::Map,
    trace::{DeviceRouteLaunch, DeviceStageLaunch, DisplacementFieldLaunch, StageKind},
};
use crate::{
    DeviceArray, Error, Result, Table,
    memory::{
        F32,
        table::{Records, id_words},
    },
};

/// A chain of geometric [`Stage`]s, for which an array is resampled only once.
///
/// Its launchers take `fields`, which are two `f32` arrays for each displacement, in order:
/// - the field, `[N, 3, Z, Y, X]` or `[N, 2, 1, Y, X]`. It is constant along an axis of length 1;
/// - its gain, `[N, 1, 1, 1, 1]`.
#[derive(Clone, Debug)]
pub struct Route {
    table: Table,
    /// Each stage with its records, and those of its margins.
    stages: Vec<(Stage, Records, Option<Records>)>,
    fill_ids: Option<Records>,
    pub(super) minds_missing: bool,
}

impl Route {
    /// A route of `stages`, in the order in which they act.
    ///
    /// # Errors
    ///
    /// If there is no stage, a map is not finite, or it steps by more than 4,096 voxels or shifts
    /// by more than 2^30, or an axis with its margins is longer than 2^31.
    pub fn new(table: &Table, stages: impl IntoIterator<Item = Stage>) -> Result<Self> {
        let record = |stage: Stage| {
            let margins = Vec::from_iter(stage.margins.iter().map(Some));
            let margins = (!margins.is_empty()).then(|| table.records(&margins, |it| it.concat()));
            stage.records(table).map(|records| (stage, records, margins))
        };
        let stages: Vec<_> = stages.into_iter().map(record).collect::<Result<_>>()?;
        if stages.is_empty() {
            return Err(Error::Mismatch("a route needs a stage".into()));
        }
        Ok(Self { table: table.clone(), stages, fill_ids: None, minds_missing: true })
    }

    /// Gives each sample's labels this id beyond any constant border, in place of the stages' fills.
    #[must_use]
    pub fn fill_ids(self, ids: &[i64]) -> Self {
        let ids = Vec::from_iter(ids.iter().copied().map(Some));
        Self { fill_ids: Some(self.table.records(&ids, |&id| id_words(id))), ..self }
    }

    /// Says whether the inputs may have missing voxels, as they may by default. Blends are faster
    /// without.
    #[must_use]
    pub fn minds_missing(self, minds_missing: bool) -> Self {
        Self { minds_missing, ..self }
    }

    pub(super) fn first(&self) -> &Stage {
        &self.stages[0].0
    }

    pub(super) fn output(&self) -> [usize; 3] {
        self.stages[self.stages.len() - 1].0.output
    }

    pub(super) fn is_exact(&self) -> bool {
        self.stages.iter().all(|(stage, ..)| stage.is_exact())
    }

    /// Whether each row of the output is a straight line of the input's voxels.
    pub(super) fn is_straight(&self) -> bool {
        // A border also meets the positions that later stages pass on.
        let stages = self.stages.iter().map(|(stage, ..)| stage);
        self.is_exact() && stages.skip_while(|it| it.border.is_none()).all(Stage::stays_inside)
    }

    /// Checks the records and fields for a batch that is not empty, and makes the kernel's
    /// argument.
    pub(crate) fn arg(
        &self,
        client: &Client,
        samples: usize,
        fields: &[DeviceArray],
    ) -> Result<DeviceRouteLaunch> {
        let mut fields = fields.as_chunks().0.iter();
        let mut on_device = |(stage, records, margins): &(Stage, Records, Option<Records>)| {
            margins.iter().chain([records]).try_for_each(|it| it.check(&self.table, samples))?;
            let (kind, field) = match stage.map {
                Map::Affine { is_exact: true, .. } => (StageKind::Exact, None),
                Map::Affine { .. } if stage.only_shifts => (StageKind::Shift, None),
                Map::Affine { .. } => (StageKind::Affine, None),
                Map::Displacement { is_inverse, .. } => {
                    let missing = || Error::Mismatch("a displacement lacks its field".into());
                    let field = field_arg(client, fields.next().ok_or_else(missing)?, samples)?;
                    (
                        if is_inverse { StageKind::Undisplace } else { StageKind::Displace },
                        Some(field),
                    )
                }
            };
            let lengths = stage.input.iter().map(|&length| length.max(1) as u32).collect();
            Ok(DeviceStageLaunch::new(
                records.start,
                lengths,
                margins.iter().map(|margins| margins.start).collect(),
                field.into_iter().collect(),
                kind,
                stage.border,
                stage.flat_axes,
            ))
        };
        let stages = self.stages.iter().map(&mut on_device).collect::<Result<Vec<_>>>()?;
        self.fill_ids.iter().try_for_each(|ids| ids.check(&self.table, samples))?;
        let fill_ids = self.fill_ids.iter().map(|ids| ids.start).collect();
        Ok(DeviceRouteLaunch::new(
            self.table.arg(client),
            stages.into_iter().rev().collect(),
            fill_ids,
        ))
    }
}

fn field_arg(
    client: &Client,
    [field, gain]: &[DeviceArray; 2],
    samples: usize,
) -> Result<DisplacementFieldLaunch> {
    let [_, components, depth, height, width] = field.shape().map(|length| length.max(1));
    let components = components.clamp(2, 3);
    field.expect_exactly(
        "a displacement",
        client,
        F32,
        [samples, components, depth, height, width],
    )?;
    gain.expect_exactly("a gain", client, F32, [samples, 1, 1, 1, 1])?;
    let lengths = [depth, height, width].into_iter().map(|length| length as u32).collect();
    Ok(DisplacementFieldLaunch::new(field.arg(), gain.arg(), lengths, components))
}
