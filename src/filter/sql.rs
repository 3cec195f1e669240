//! Filters in SQL's spelling.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, InTarget, UnaryOperator,
    Value as Literal, ValueWithSpan,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::Filter;
use super::condition::{Comparison, Condition, Operand, Predicate, Scope};
use super::like::Pattern;
use crate::types::limits::{MAX_FILTER_BYTES, MAX_FILTER_NESTING, MAX_FILTER_WORDS};
use crate::types::{Error, Result, Value, ensure, json_text};

impl Filter {
    /// Parses the condition of a `WHERE`: comparisons, `IN`, `BETWEEN`, `LIKE`, `ILIKE`, `starts_with`, `ANY`, `ALL`,
    /// `array_has` and its kin, `IS NULL`, `IS TRUE`, `AND`, `OR` and `NOT`, on payload columns, their fields, and `id`.
    ///
    /// Each `?` takes the next of `params`, and `$1` the first. A parameter is only ever a value, so users' text is
    /// safe there. In an `IN`, a [`Value::Json`] list stands for its items.
    pub fn sql(condition: &str, params: &[Value]) -> Result<Self> {
        let find = |name: &str| name.parse::<usize>().ok()?.checked_sub(1).filter(|&number| number < params.len());
        translate(condition, params.iter().collect(), &find, |number| (number + 1).to_string())
    }

    /// As [`Filter::sql`], with parameters that are written `:name`.
    pub fn sql_named(condition: &str, params: &[(String, Value)]) -> Result<Self> {
        let by_name: BTreeMap<&str, &Value> = params.iter().map(|(name, value)| (&**name, value)).collect();
        let names: Vec<&str> = by_name.keys().copied().collect();
        let find = |name: &str| names.binary_search(&name).ok();
        translate(condition, by_name.into_values().collect(), &find, |number| names[number].to_owned())
    }

    /// As [`Filter::sql`], with the parameters in JSON: a list for `?`, or an object for `:name`. Each is read by
    /// [`Value::parse_json`].
    pub fn sql_json(condition: &str, params: &str) -> Result<Self> {
        let params = Value::parse_json(params)?;
        match (params.items(), &params) {
            (Some(items), _) => Filter::sql(condition, &items?),
            (None, Value::Json(object)) => {
                let named = json_text::members(object).map(|(name, json)| Ok((name.into(), Value::parse_json(json)?)));
                Filter::sql_named(condition, &named.collect::<Result<Vec<_>>>()?)
            }
            _ => Err(Error::Input("params are a list for ?, or an object for :name".into())),
        }
    }
}

/// `find` gives a parameter's number from its name, and `name` the reverse.
fn translate(
    condition: &str,
    params: Vec<&Value>,
    find: &dyn Fn(&str) -> Option<usize>,
    name: impl Fn(usize) -> String,
) -> Result<Filter> {
    let mut translator = Translator { are_used: vec![false; params.len()], params, find };
    let condition = translator.condition(&*parse_remembering(condition)?)?;
    match translator.are_used.iter().position(|is_used| !is_used) {
        Some(unused) => Err(Error::Input(format!("the filter does not use its parameter {}", name(unused)))),
        None => Ok(Filter::new(condition)),
    }
}

/// A program gives the same few conditions with query after query, and parsing one can take as long as a search.
fn parse_remembering(condition: &str) -> Result<Rc<Expr>> {
    const REMEMBERED: usize = 64;
    const LONGEST: usize = 4096;
    thread_local!(static RECENT: RefCell<VecDeque<(String, Rc<Expr>)>> = RefCell::default());
    RECENT.with_borrow_mut(|recent| {
        if let Some((_, parsed)) = recent.iter().find(|(text, _)| text == condition) {
            return Ok(parsed.clone());
        }
        let parsed = Rc::new(parse(condition)?);
        if condition.len() <= LONGEST {
            recent.push_front((condition.to_owned(), parsed.clone()));
            recent.truncate(REMEMBERED);
        }
        Ok(parsed)
    })
}

fn parse(condition: &str) -> Result<Expr> {
    let invalid = |error: &dyn std::fmt::Display| Error::Input(format!("the filter is not valid: {error}"));
    ensure!(
        condition.len() <= MAX_FILTER_BYTES,
        "a filter takes at most {MAX_FILTER_BYTES} bytes, not {}",
        condition.len()
    );
    let mut tokens =
        Tokenizer::new(&GenericDialect, condition).tokenize_with_location().map_err(|error| invalid(&error))?;
    // A chain of operators is parsed without recursion, but makes a tree as deep as it is long.
    let words = count_words(tokens.iter().map(|token| &token.token));
    ensure!(
        words <= MAX_FILTER_WORDS,
        "a filter takes at most {MAX_FILTER_WORDS} names and operators, not {words}; use IN for long lists"
    );
    let marks = tokens.iter_mut().filter(|token| {
        matches!(&token.token, Token::Question) || matches!(&token.token, Token::Placeholder(mark) if mark == "?")
    });
    marks.zip(1..).for_each(|(token, i): (_, usize)| token.token = Token::Placeholder(format!("${i}")));
    unreserve_names(&mut tokens);

    let mut parser =
        Parser::new(&GenericDialect).with_recursion_limit(MAX_FILTER_NESTING).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().and_then(|parsed| parser.expect_token(&Token::EOF).map(|_| parsed));
    parsed.map_err(|error| invalid(&error.to_string().replace("sql parser error: ", "")))
}

/// All but constants, commas, and the signs of a list's items.
fn count_words<'a>(tokens: impl Iterator<Item = &'a Token>) -> usize {
    let mut after_comma = false;
    let is_word = |token: &&Token| match (token, std::mem::replace(&mut after_comma, **token == Token::Comma)) {
        (Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_), _) => false,
        (Token::Minus | Token::Plus, is_sign) => !is_sign,
        _ => true,
    };
    tokens.filter(|token| !matches!(token, Token::Whitespace(_))).filter(is_word).count()
}

struct Translator<'a> {
    params: Vec<&'a Value>,
    find: &'a dyn Fn(&str) -> Option<usize>,
    are_used: Vec<bool>,
}

fn unsupported(expr: &Expr) -> Error {
    let shown: String = expr.to_string().chars().take(80).collect();
    Error::Input(format!(
        "a filter cannot have {shown:?}; it takes comparisons, IN, BETWEEN, LIKE, ILIKE, starts_with, ANY, ALL, array_has, \
         array_has_any, array_has_all, IS NULL, AND, OR and NOT"
    ))
}

fn comparison(operator: &BinaryOperator, within: &Expr) -> Result<Comparison> {
    Ok(match operator {
        BinaryOperator::Eq => Comparison::EQUAL,
        BinaryOperator::NotEq => Comparison::UNEQUAL,
        BinaryOperator::Lt => Comparison::LESS,
        BinaryOperator::Gt => Comparison::GREATER,
        BinaryOperator::LtEq => Comparison::AT_MOST,
        BinaryOperator::GtEq => Comparison::AT_LEAST,
        _ => return Err(unsupported(within)),
    })
}

/// Unknown for every row. The operand must still name a column.
fn unknown(operand: Operand) -> Condition {
    Condition::compare(operand, Comparison::EQUAL, Operand::Constant(Value::Null))
}

/// The two arguments of a plain call.
fn arguments(function: &Function) -> Option<[&Expr; 2]> {
    let FunctionArguments::List(list) = &function.args else { return None };
    let is_plain = list.clauses.is_empty() && list.duplicate_treatment.is_none();
    let is_scalar = function.filter.is_none() && function.over.is_none() && function.within_group.is_empty();
    match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(first)), FunctionArg::Unnamed(FunctionArgExpr::Expr(second))] => {
            (is_plain && is_scalar).then_some([first, second])
        }
        _ => None,
    }
}

impl Translator<'_> {
    fn condition(&mut self, expr: &Expr) -> Result<Condition> {
        Ok(match expr {
            Expr::Nested(inner) => self.condition(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => self.condition(expr)?.negated_if(true),
            Expr::BinaryOp { op: BinaryOperator::And, .. } => Condition::All(self.chain(expr, &BinaryOperator::And)?),
            Expr::BinaryOp { op: BinaryOperator::Or, .. } => Condition::Any(self.chain(expr, &BinaryOperator::Or)?),
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) | Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                let inner = self.condition(inner)?.negated_if(matches!(expr, Expr::IsFalse(_) | Expr::IsNotFalse(_)));
                Condition::IsTrue(Box::new(inner)).negated_if(matches!(expr, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)))
            }
            _ => self.predicate(expr)?,
        })
    }

    /// Apart from the recursion, whose frames must be small.
    #[inline(never)]
    fn predicate(&mut self, expr: &Expr) -> Result<Condition> {
        Ok(match expr {
            Expr::BinaryOp { left, op, right } => {
                let comparison = comparison(op, expr)?;
                Condition::compare(self.operand(left)?, comparison, self.operand(right)?)
            }
            Expr::Between { expr, negated, low, high } => {
                Condition::between(self.operand(expr)?, self.operand(low)?, self.operand(high)?).negated_if(*negated)
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                let mut values = Vec::new();
                for item in list {
                    let value = self.constant(item)?;
                    values.extend(value.items().unwrap_or_else(|| Ok(vec![value]))?);
                }
                Condition::Holds(self.operand(expr)?, Scope::Value, Predicate::In(values)).negated_if(*negated)
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let is_null = Condition::Holds(self.operand(inner)?, Scope::Value, Predicate::IsNull);
                is_null.negated_if(matches!(expr, Expr::IsNotNull(_)))
            }
            Expr::Like { negated, any: false, expr: text, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let escape = escape_char.as_ref().map(|escape| self.escape(escape)).transpose()?.flatten();
                let ignores_case = matches!(expr, Expr::ILike { .. });
                self.like(text, pattern, |pattern| Pattern::new(pattern, escape, ignores_case))?.negated_if(*negated)
            }
            Expr::AnyOp { left, compare_op, right, .. } => self.any(left, comparison(compare_op, expr)?, right)?,
            Expr::AllOp { left, compare_op, right } => {
                self.any(left, comparison(compare_op, expr)?.negated(), right)?.negated_if(true)
            }
            Expr::Function(function) => self.call(function)?.ok_or_else(|| unsupported(expr))?,
            _ => Condition::compare(self.operand(expr)?, Comparison::EQUAL, Operand::Constant(true.into())),
        })
    }

    fn escape(&mut self, expr: &Expr) -> Result<Option<char>> {
        match self.constant(expr)? {
            Value::Text(text) if text.chars().nth(1).is_none() => Ok(text.chars().next()),
            _ => Err(Error::Input("ESCAPE takes a text of one character".into())),
        }
    }

    fn like(&mut self, text: &Expr, pattern: &Expr, read: impl Fn(&str) -> Result<Pattern>) -> Result<Condition> {
        match (self.operand(text)?, self.constant(pattern)?) {
            (operand, Value::Text(pattern)) => {
                Ok(Condition::Holds(operand, Scope::Value, Predicate::Like(read(&pattern)?)))
            }
            (operand, Value::Null) => Ok(unknown(operand)),
            (_, other) => Err(Error::Input(format!("a pattern or a prefix must be text, not {}", other.kind()))),
        }
    }

    /// `left comparison ANY (list)`, where one side is a constant.
    fn any(&mut self, left: &Expr, comparison: Comparison, list: &Expr) -> Result<Condition> {
        if let Some(names) = names(list) {
            let predicate = Predicate::Compare(comparison.mirrored(), self.item(left)?);
            return Ok(Condition::Holds(Operand::Column(names), Scope::AnyItem, predicate));
        }
        let (left, items) = (self.operand(left)?, self.list(list)?.unwrap_or_default());
        if comparison == Comparison::EQUAL || items.is_empty() {
            return Ok(Condition::Holds(left, Scope::Value, Predicate::In(items)));
        }
        let compare = |item| Condition::compare(left.clone(), comparison, Operand::Constant(item));
        Ok(Condition::Any(items.into_iter().map(compare).collect()))
    }

    /// `None` for a call that filters do not have. DuckDB's other names for each are taken too.
    fn call(&mut self, function: &Function) -> Result<Option<Condition>> {
        let (Some([first, second]), [name]) = (arguments(function), &function.name.0[..]) else { return Ok(None) };
        let name = name.as_ident().map_or(String::new(), |name| name.value.to_ascii_lowercase());
        Ok(Some(match name.strip_prefix("array_").or_else(|| name.strip_prefix("list_")) {
            None if name == "starts_with" => self.like(first, second, |prefix| Ok(Pattern::starting_with(prefix)))?,
            Some("has" | "contains") if names(first).is_none() => {
                let (items, item) = (self.list(first)?, self.operand(second)?);
                let Some(mut items) = items else { return Ok(Some(unknown(item))) };
                items.retain(|item| !item.is_null());
                Condition::Holds(item, Scope::Value, Predicate::In(items))
            }
            Some("has" | "contains") => {
                let equal = Predicate::Compare(Comparison::EQUAL, self.item(second)?);
                Condition::Holds(self.operand(first)?, Scope::HasItem, equal)
            }
            Some(which @ ("has_any" | "has_all")) => {
                let is_swapped = which == "has_any" && names(first).is_none();
                let [column, items] = if is_swapped { [second, first] } else { [first, second] };
                match (self.operand(column)?, self.list(items)?) {
                    (column, None) => unknown(column),
                    (column, Some(items)) if which == "has_any" => Condition::has_any(column, items),
                    (column, Some(items)) => Condition::has_all(column, items),
                }
            }
            _ => return Ok(None),
        }))
    }

    /// The items of a constant list, or `None` for null.
    fn list(&mut self, expr: &Expr) -> Result<Option<Vec<Value>>> {
        match expr {
            Expr::Nested(inner) => self.list(inner),
            Expr::Array(array) => array.elem.iter().map(|item| self.item(item)).collect::<Result<_>>().map(Some),
            _ => match self.constant(expr)? {
                Value::Null => Ok(None),
                value => value.items().transpose()?.map(Some).ok_or_else(|| {
                    Error::Input(format!(
                        "the filter needs a list where it has {}; write one as ['a', 'b']",
                        value.kind()
                    ))
                }),
            },
        }
    }

    /// A constant as it would be stored.
    fn item(&mut self, expr: &Expr) -> Result<Value> {
        Ok(match self.constant(expr)? {
            // A parameter's items keep their types for the sake of `IN`, and those of a stored list do not.
            Value::Json(list) if list.contains("{\"$") => {
                let list = Value::Json(list);
                list.items().transpose()?.map_or(list, Value::list)
            }
            value => value,
        })
    }

    /// The terms of `a AND b AND ...`, without recursion.
    fn chain(&mut self, mut expr: &Expr, joint: &BinaryOperator) -> Result<Vec<Condition>> {
        let mut terms = Vec::new();
        while let Expr::BinaryOp { left, op, right } = expr
            && op == joint
        {
            terms.push(self.condition(right)?);
            expr = left;
        }
        terms.push(self.condition(expr)?);
        Ok(terms)
    }

    fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        names(expr).map_or_else(|| self.item(expr).map(Operand::Constant), |names| Ok(Operand::Column(names)))
    }

    fn constant(&mut self, expr: &Expr) -> Result<Value> {
        let value = match expr {
            Expr::Nested(inner) => Some(self.constant(inner)?),
            Expr::Value(literal) => self.literal(&literal.value)?,
            // In a stored list, a fraction is a float.
            Expr::Array(_) => self.list(expr)?.map(|items| {
                let stored = |item: Value| match (&item, item.as_float()) {
                    (Value::Decimal(_), Some(float)) => Value::Float(float),
                    _ => item,
                };
                Value::list(items.into_iter().map(stored))
            }),
            Expr::TypedString(typed) => match self.literal(&typed.value.value)? {
                Some(text) => cast(text, &typed.data_type)?,
                None => None,
            },
            Expr::Cast { expr: inner, data_type, format: None, .. } => {
                let value = self.constant(inner)?;
                // A date would have to drop the time of day, in a zone that nobody has named.
                let is_cut = *data_type == DataType::Date && value.to_string().contains(':');
                if is_cut { None } else { cast(value, data_type)? }
            }
            Expr::UnaryOp { op: op @ (UnaryOperator::Minus | UnaryOperator::Plus), expr } => match &**expr {
                Expr::Value(ValueWithSpan { value: Literal::Number(digits, _), .. }) => {
                    number(&format!("{op}{digits}"))
                }
                _ => None,
            },
            _ => None,
        };
        value.ok_or_else(|| unsupported(expr))
    }

    fn literal(&mut self, literal: &Literal) -> Result<Option<Value>> {
        Ok(match literal {
            Literal::Null => Some(Value::Null),
            Literal::Boolean(truth) => Some((*truth).into()),
            Literal::Number(digits, _) => number(digits),
            Literal::SingleQuotedString(text) => Some(text.clone().into()),
            Literal::HexStringLiteral(digits) => hex::decode(digits).ok().map(Value::Bytes),
            Literal::Placeholder(mark) => {
                let number = (self.find)(mark.get(1..).unwrap_or_default());
                let number =
                    number.ok_or_else(|| Error::Input(format!("the filter's parameter {mark} has no value")))?;
                self.are_used[number] = true;
                Some(if self.params[number].is_null() { Value::Null } else { self.params[number].clone() })
            }
            _ => None,
        })
    }
}

/// The names in a column, or in a field of one.
fn names(expr: &Expr) -> Option<Vec<String>> {
    match expr {
        Expr::Identifier(name) => Some(vec![name.value.clone()]),
        Expr::CompoundIdentifier(names) => Some(names.iter().map(|name| name.value.clone()).collect()),
        Expr::Nested(inner) => names(inner),
        _ => None,
    }
}

/// `None` for a type that is neither a time nor a UUID.
fn cast(value: Value, to: &DataType) -> Result<Option<Value>> {
    let (converted, example) = match to {
        _ if value.is_null() => return Ok(Some(Value::Null)),
        DataType::Date | DataType::Datetime(_) | DataType::Timestamp(..) | DataType::TimestampNtz(_) => {
            (value.as_moment(), "2024-05-31 12:00:00Z")
        }
        DataType::Uuid => (
            value.to_string().parse::<uuid::Uuid>().ok().map(|uuid| uuid.to_string().into()),
            "123e4567-e89b-12d3-a456-426614174000",
        ),
        _ => return Ok(None),
    };
    ensure!(converted.is_some(), "the filter has a {to} that is not one; write it as in '{example}'");
    Ok(converted)
}

/// A number keeps all its digits, for the sake of decimal columns.
fn number(digits: &str) -> Option<Value> {
    let decimal = || digits.parse::<f64>().ok().map(|_| Value::Decimal(digits.to_owned()));
    digits.parse().map(Value::Int).ok().or_else(decimal)
}

/// The keywords that an operand follows.
const BEFORE_OPERAND: [Keyword; 5] = [Keyword::AND, Keyword::OR, Keyword::BETWEEN, Keyword::LIKE, Keyword::ILIKE];
/// The other keywords that may follow an operand.
const AFTER_OPERAND: [Keyword; 3] = [Keyword::NOT, Keyword::IN, Keyword::IS];

fn is_constant(token: &Token) -> bool {
    matches!(
        token,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_) | Token::Placeholder(_)
    )
}

/// Whether a keyword that stands where an operand is due is one by itself, and not the start of `DATE '2024-05-01'`.
fn is_name(keyword: Keyword, next: &Token) -> bool {
    match (keyword, next) {
        (Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _) => false,
        (Keyword::NOT, _) => {
            matches!(next, Token::Eq | Token::DoubleEq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq)
        }
        (_, Token::Word(next)) => BEFORE_OPERAND.contains(&next.keyword) || AFTER_OPERAND.contains(&next.keyword),
        _ => !is_constant(next) && !matches!(next, Token::LParen | Token::LBracket | Token::Colon),
    }
}

/// Makes a plain name of each keyword that stands where only a name can, as in `user = 'a'` or `order IS NULL`. The
/// parser knows a thousand keywords.
fn unreserve_names(tokens: &mut [TokenWithSpan]) {
    let mut tokens = tokens
        .iter_mut()
        .map(|token| &mut token.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .peekable();
    let mut is_operand_due = true;
    let mut follows_dot = false;
    while let Some(token) = tokens.next() {
        let is_field = std::mem::replace(&mut follows_dot, *token == Token::Period);
        is_operand_due = match token {
            Token::Word(word) if is_operand_due => {
                if is_field || is_name(word.keyword, tokens.peek().map_or(&Token::EOF, |next| next)) {
                    word.keyword = Keyword::NoKeyword;
                }
                word.keyword == Keyword::NOT
            }
            Token::Word(word) => BEFORE_OPERAND.contains(&word.keyword),
            Token::RParen | Token::RBracket | Token::DoubleColon => false,
            _ => !is_constant(token),
        };
    }
}
