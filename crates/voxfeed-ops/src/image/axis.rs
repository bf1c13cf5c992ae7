use serde::{Deserialize, Serialize};

/// A spatial axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "the letters are the documentation")]
pub enum Axis {
    Z,
    Y,
    X,
}
