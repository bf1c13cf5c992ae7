//! Edges, corners, ridges, peaks and contours.

mod canny;
mod contours;
mod frangi;
mod harris;
mod peaks;
mod ridge_trace;
mod sato;

steps! {
    canny: Canny;
    contours: Contours, DrawContours;
    frangi: Frangi;
    harris: Harris;
    peaks: Peaks;
    ridge_trace: RidgeTrace;
    sato: Sato;
}
