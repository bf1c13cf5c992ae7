//! Steps that derive targets and features, as docs/analysis.md lists them.

mod colour;
mod components;
mod features;
mod filters;
mod morphology;
mod skeletons;
mod tensors;
mod thresholds;

folders!(colour, components, features, filters, morphology, skeletons, tensors, thresholds);
