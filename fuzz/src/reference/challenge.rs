//! `WWW-Authenticate`, by the grammar of RFC 9110, section 11.

const SPACE: [char; 2] = [' ', '\t'];

/// A scheme and its parameters, with the names in lower case.
pub type Challenge = (String, Vec<(String, String)>);

/// None if the header is not grammatical.
pub fn challenges(header: &str) -> Option<Vec<Challenge>> {
    let (mut all, mut takes_parameters) = (Vec::<Challenge>::new(), false);
    for element in elements(header).into_iter().filter(|element| !element.is_empty()) {
        if let Some(parameter) = parameter(element) {
            all.last_mut().filter(|_| takes_parameters)?.1.push(parameter);
            continue;
        }
        let (scheme, rest) = element.split_once(' ').unwrap_or((element, ""));
        let rest = rest.trim_start_matches(' ');
        let first = parameter(rest);
        if !is_token(scheme) || !(rest.is_empty() || first.is_some() || is_token68(rest)) {
            return None;
        }
        takes_parameters = first.is_some();
        all.push((scheme.to_ascii_lowercase(), first.into_iter().collect()));
    }
    Some(all)
}

/// What lies between the commas that are not in quotes.
fn elements(header: &str) -> Vec<&str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let is_end = |next: char| {
        is_quoted ^= next == '"' && !is_escaped;
        is_escaped = is_quoted && !is_escaped && next == '\\';
        next == ',' && !is_quoted
    };
    header.split(is_end).map(|element| element.trim_matches(SPACE)).collect()
}

fn parameter(text: &str) -> Option<(String, String)> {
    let (name, value) = text.split_once('=')?;
    let (name, value) = (name.trim_end_matches(SPACE), value.trim_start_matches(SPACE));
    let value = if is_token(value) { value.into() } else { unquoted(value)? };
    is_token(name).then(|| (name.to_ascii_lowercase(), value))
}

fn unquoted(text: &str) -> Option<String> {
    let (mut inside, mut value) = (text.strip_prefix('"')?.strip_suffix('"')?.chars(), String::new());
    while let Some(next) = inside.next() {
        match next {
            '"' => return None,
            '\\' => value.push(inside.next()?),
            _ => value.push(next),
        }
    }
    Some(value)
}

fn is_token(text: &str) -> bool {
    is_made_of(text, "!#$%&'*+-.^_`|~")
}

fn is_token68(text: &str) -> bool {
    is_made_of(text.trim_end_matches('='), "-._~+/")
}

fn is_made_of(text: &str, signs: &str) -> bool {
    !text.is_empty() && text.chars().all(|next| next.is_ascii_alphanumeric() || signs.contains(next))
}
