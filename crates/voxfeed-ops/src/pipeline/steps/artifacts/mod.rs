//! Steps that imitate a scanner's faults.

mod channel_misalignment;
mod gibbs_ringing;
mod low_resolution;
mod ringing_overshoot;
mod smear;
mod thick_slice;

steps! {
    channel_misalignment: ChannelMisalignment;
    gibbs_ringing: GibbsRinging;
    low_resolution: LowResolution;
    ringing_overshoot: RingingOvershoot;
    smear: Smear;
    thick_slice: ThickSlice;
}
