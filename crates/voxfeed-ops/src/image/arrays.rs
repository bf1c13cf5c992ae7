use super::{Image, Role};

/// The named arrays of a batch, which a [`Pipeline`](crate::pipeline::Pipeline) transforms
/// together.
#[derive(Clone, Debug, Default)]
pub struct Arrays(Vec<(String, Role, Image)>);

impl Arrays {
    /// Adds an array, in place of any that has the same name.
    #[must_use]
    pub fn with(mut self, name: impl Into<String>, role: Role, image: Image) -> Self {
        let name = name.into();
        self.0.retain(|(other, ..)| *other != name);
        self.0.push((name, role, image));
        self
    }

    /// The array called `name`, if there is one.
    pub fn get(&self, name: &str) -> Option<&Image> {
        self.iter().find_map(|(other, _, image)| (other == name).then_some(image))
    }

    /// The name, role and image of every array, in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Role, &Image)> {
        self.0.iter().map(|(name, role, image)| (name.as_str(), *role, image))
    }
}

impl IntoIterator for Arrays {
    type Item = (String, Role, Image);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
