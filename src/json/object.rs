use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Text;

/// An object's members in stored order, each value still text.
#[derive(Debug, Clone, Default)]
pub struct Fields(IndexMap<Text, String>);

impl Fields {
    /// The members of `json` if it is an object, and none if it is anything else.
    pub fn of(json: Option<&str>) -> Self {
        let members = json.and_then(|json| serde_json::from_str::<WithList<NoList>>(json).ok());
        members.map(|members| members.fields).unwrap_or_default()
    }

    pub fn get(&self, name: &Text) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.0.keys()
    }

    /// The member, if it is a string.
    pub fn text(&self, name: &Text) -> Option<Text> {
        serde_json::from_str(self.get(name)?).ok()
    }

    /// An existing member keeps its place, as it does in JavaScript.
    pub fn set(&mut self, name: Text, json: impl Into<String>) {
        self.0.insert(name, json.into());
    }

    pub fn extend(&mut self, others: Self) {
        self.0.extend(others.0);
    }

    pub fn remove(&mut self, name: &Text) -> bool {
        self.0.shift_remove(name).is_some()
    }

    /// The object's text before and after the value of `name`, which comes last if it is new.
    pub fn around(&self, name: &Text) -> (String, String) {
        let place = self.0.get_index_of(name).unwrap_or(self.0.len());
        let before: Vec<_> = self.0.iter().take(place).map(|(key, json)| format!("{key}:{json},")).collect();
        let after: Vec<_> = self.0.iter().skip(place + 1).map(|(key, json)| format!(",{key}:{json}")).collect();
        (format!("{{{}{name}:", before.concat()), format!("{}}}", after.concat()))
    }
}

impl fmt::Display for Fields {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("{")?;
        for (index, (name, json)) in self.0.iter().enumerate() {
            write!(formatter, "{}{name}:{json}", if index == 0 { "" } else { "," })?;
        }
        formatter.write_str("}")
    }
}

/// An entry of the one long list in a document.
pub trait ListEntry {
    /// The member that holds the list.
    const LIST: Option<&'static str>;
}

#[derive(serde::Deserialize)]
struct NoList;

impl ListEntry for NoList {
    const LIST: Option<&'static str> = None;
}

/// An object whose list is parsed in the same pass as the rest. In `fields` the list only keeps its place.
pub struct WithList<E> {
    pub fields: Fields,
    pub entries: Vec<E>,
}

impl<E> Default for WithList<E> {
    fn default() -> Self {
        Self { fields: Fields::default(), entries: Vec::new() }
    }
}

impl<'de, E: ListEntry + Deserialize<'de>> Deserialize<'de> for WithList<E> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Members(PhantomData))
    }
}

struct Members<E>(PhantomData<E>);

impl<'de, E: ListEntry + Deserialize<'de>> Visitor<'de> for Members<E> {
    type Value = WithList<E>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the payload to be an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut object = WithList::default();
        while let Some(name) = members.next_key::<Text>()? {
            if E::LIST.is_some_and(|list| name.is(list)) {
                object.entries = members
                    .next_value()
                    .map_err(|error| de::Error::custom(format_args!("{name} is not a readable list: {error}")))?;
                object.fields.set(name, "[]");
            } else {
                object.fields.set(name, members.next_value::<&RawValue>()?.get());
            }
        }
        Ok(object)
    }

    /// PHP writes an empty object as `[]`.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        match items.next_element::<IgnoredAny>()? {
            None => Ok(WithList::default()),
            Some(_) => Err(de::Error::invalid_type(de::Unexpected::Seq, &self)),
        }
    }

    fn visit_unit<Failure: de::Error>(self) -> Result<Self::Value, Failure> {
        Ok(WithList::default())
    }
}
