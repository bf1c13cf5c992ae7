use crate::Image;

/// What an array stands for, which decides what each step does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Intensities, as `f32`. Every step acts on them.
    Image,
    /// Integer ids. They follow the geometry, and are never blended or changed.
    Label,
}

/// The named arrays of a batch, which a [`Pipeline`](crate::pipeline::Pipeline) transforms together.
#[derive(Debug, Default)]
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

    /// The array called `name`.
    pub fn get(&self, name: &str) -> Option<&Image> {
        self.iter().find_map(|(other, _, image)| (other == name).then_some(image))
    }

    /// Every array, in the order they were added.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Role, &Image)> {
        self.0.iter().map(|(name, role, image)| (name.as_str(), *role, image))
    }

    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Image> {
        self.0.iter_mut().map(|(.., image)| image)
    }

    pub(crate) fn with_role(&mut self, role: Role) -> impl Iterator<Item = &mut Image> {
        self.0.iter_mut().filter_map(move |(_, other, image)| (*other == role).then_some(image))
    }
}

impl IntoIterator for Arrays {
    type Item = (String, Role, Image);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
