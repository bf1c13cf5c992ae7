//! Kernels on labels, which are arrays of integer ids. None of them turns an id into a float.

mod blank;
mod count;
mod exact;
mod extreme;
mod foreground;
mod inspect;
mod lookup;
mod morphology;
mod neighbours;
mod renumber;

pub use blank::blank;
pub use count::count_matches;
pub use exact::{ExactArithmetic, ExactOp};
pub use extreme::ExtremeFilter;
pub use foreground::pick_foreground;
pub use inspect::{exceed_bits, has_several_ids, ids_touch};
pub use lookup::Lookup;
pub use morphology::{IdMorphology, IdOperation};
pub use neighbours::{Neighbours, Relation};
pub use renumber::Renumber;
