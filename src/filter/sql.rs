//! Filters in SQL's spelling.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use sqlparser::ast::{BinaryOperator, DataType, Expr, InTarget, UnaryOperator, Value as Literal, ValueWithSpan};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::compare::{Comparison, Operand};
use super::{Condition, Filter};
use crate::types::limits::{MAX_FILTER_BYTES, MAX_FILTER_NESTING, MAX_FILTER_WORDS};
use crate::types::{Error, Result, Value, ensure};

impl Filter {
    /// Parses the condition of a `WHERE`: comparisons, `IN`, `BETWEEN`, `IS NULL`, `IS TRUE`, `AND`, `OR` and `NOT`, on
    /// payload columns and `id`.
    ///
    /// Each `?` takes the next of `params`, and `$1` the first. A parameter is only ever a value, so users' text is
    /// safe there. In an `IN`, a [`Value::Json`] list stands for its items.
    pub fn sql(condition: &str, params: &[Value]) -> Result<Self> {
        let numbered: Vec<_> = params.iter().zip(1..).map(|(value, i)| (format!("{i}"), value.clone())).collect();
        Filter::sql_named(condition, &numbered)
    }

    /// As [`Filter::sql`], with parameters that are written `:name`.
    pub fn sql_named(condition: &str, params: &[(String, Value)]) -> Result<Self> {
        let mut translator =
            Translator { params: params.iter().map(|(name, value)| (&**name, (value, false))).collect() };
        let condition = translator.condition(&*parse_remembering(condition)?)?;
        let unused = translator.params.iter().find(|(_, (_, is_used))| !is_used).map(|(name, _)| name);
        ensure!(unused.is_none(), "the filter does not use its parameter {}", unused.unwrap_or(&""));
        Ok(Filter::new(condition))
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
    /// Each with whether it has been used.
    params: std::collections::BTreeMap<&'a str, (&'a Value, bool)>,
}

const EQUAL: Comparison = Comparison([false, true, false]);
const AT_LEAST: Comparison = Comparison([false, true, true]);
const AT_MOST: Comparison = Comparison([true, true, false]);

fn unsupported(expr: &Expr) -> Error {
    let shown: String = expr.to_string().chars().take(80).collect();
    Error::Input(format!("a filter cannot have {shown:?}; it takes comparisons, IN, BETWEEN, IS NULL, AND, OR and NOT"))
}

fn negated_if(is_negated: bool, condition: Condition) -> Condition {
    if is_negated { Condition::Not(Box::new(condition)) } else { condition }
}

impl Translator<'_> {
    fn condition(&mut self, expr: &Expr) -> Result<Condition> {
        Ok(match expr {
            Expr::Nested(inner) => self.condition(inner)?,
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => negated_if(true, self.condition(expr)?),
            Expr::BinaryOp { op: BinaryOperator::And, .. } => Condition::All(self.chain(expr, &BinaryOperator::And)?),
            Expr::BinaryOp { op: BinaryOperator::Or, .. } => Condition::Any(self.chain(expr, &BinaryOperator::Or)?),
            Expr::BinaryOp { left, op, right } => {
                let comparison = match op {
                    BinaryOperator::Eq => EQUAL,
                    BinaryOperator::NotEq => Comparison([true, false, true]),
                    BinaryOperator::Lt => Comparison([true, false, false]),
                    BinaryOperator::Gt => Comparison([false, false, true]),
                    BinaryOperator::LtEq => AT_MOST,
                    BinaryOperator::GtEq => AT_LEAST,
                    _ => return Err(unsupported(expr)),
                };
                Condition::Compare(self.operand(left)?, comparison, self.operand(right)?)
            }
            Expr::Between { expr, negated, low, high } => {
                let from = Condition::Compare(self.operand(expr)?, AT_LEAST, self.operand(low)?);
                let to = Condition::Compare(self.operand(expr)?, AT_MOST, self.operand(high)?);
                negated_if(*negated, Condition::All(vec![from, to]))
            }
            Expr::In { expr, target: InTarget::List(list), negated, global: false } => {
                let mut values = Vec::new();
                for item in list {
                    let value = self.constant(item)?;
                    values.extend(value.items().unwrap_or_else(|| Ok(vec![value]))?);
                }
                negated_if(*negated, Condition::In(self.operand(expr)?, values))
            }
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                negated_if(matches!(expr, Expr::IsNotNull(_)), Condition::IsNull(self.operand(inner)?))
            }
            Expr::IsTrue(inner) | Expr::IsNotTrue(inner) | Expr::IsFalse(inner) | Expr::IsNotFalse(inner) => {
                let inner = negated_if(matches!(expr, Expr::IsFalse(_) | Expr::IsNotFalse(_)), self.condition(inner)?);
                negated_if(matches!(expr, Expr::IsNotTrue(_) | Expr::IsNotFalse(_)), Condition::IsTrue(Box::new(inner)))
            }
            _ => Condition::Compare(self.operand(expr)?, EQUAL, Operand::Constant(true.into())),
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
        match expr {
            Expr::Identifier(name) => Ok(Operand::Column(name.value.clone())),
            Expr::Nested(inner) => self.operand(inner),
            _ => Ok(Operand::Constant(match self.constant(expr)? {
                // A parameter's items keep their types for the sake of `IN`, and those of a stored list do not.
                Value::Json(list) if list.contains("{\"$") => {
                    let list = Value::Json(list);
                    list.items().transpose()?.map_or(list, Value::list)
                }
                value => value,
            })),
        }
    }

    fn constant(&mut self, expr: &Expr) -> Result<Value> {
        let value = match expr {
            Expr::Nested(inner) => Some(self.constant(inner)?),
            Expr::Value(literal) => self.literal(&literal.value)?,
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
                let param = self.params.get_mut(mark.get(1..).unwrap_or_default());
                let (value, is_used) =
                    param.ok_or_else(|| Error::Input(format!("the filter's parameter {mark} has no value")))?;
                *is_used = true;
                Some(if value.is_null() { Value::Null } else { (*value).clone() })
            }
            _ => None,
        })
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
        _ => !is_constant(next) && !matches!(next, Token::LParen | Token::Colon),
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
    while let Some(token) = tokens.next() {
        is_operand_due = match token {
            Token::Word(word) if is_operand_due => {
                if is_name(word.keyword, tokens.peek().map_or(&Token::EOF, |next| next)) {
                    word.keyword = Keyword::NoKeyword;
                }
                word.keyword == Keyword::NOT
            }
            Token::Word(word) => BEFORE_OPERAND.contains(&word.keyword),
            Token::RParen | Token::DoubleColon => false,
            _ => !is_constant(token),
        };
    }
}
