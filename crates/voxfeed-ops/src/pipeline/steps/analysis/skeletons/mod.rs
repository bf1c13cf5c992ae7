//! Thinning, and the lines that it leaves.

mod medial_surface;
mod polylines;
mod prune_spurs;
mod thin;

steps! {
    medial_surface: MedialSurface;
    polylines: Polylines;
    prune_spurs: PruneSpurs;
    thin: Thin;
}
