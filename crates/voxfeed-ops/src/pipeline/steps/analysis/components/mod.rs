//! Connected components and their measures.

mod connected_components;
mod region_properties;

steps! {
    connected_components: ConnectedComponents;
    region_properties: RegionProperties;
}
