"""JSON Schemas of pydantic models, with each field under the name that it is sent by."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from perdure.flows.fields import ALIASES
from perdure.sdk.converter import conversions


def of_model(kind: Any) -> dict[str, Any]:
    by_alias = conversions.reads_its_aliases(kind)
    schema: dict[str, Any] = kind.model_json_schema(by_alias, schema_generator=_WithAliases)
    return schema


class _WithAliases(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> dict[str, Any]:
        return self._noted(super().model_schema(schema), schema["cls"])

    def dataclass_schema(self, schema: Any) -> dict[str, Any]:
        return self._noted(super().dataclass_schema(schema), schema["cls"])

    def _noted(self, schema: dict[str, Any], kind: Any) -> dict[str, Any]:
        if not hasattr(kind, "__pydantic_fields__") or "properties" not in schema:
            return schema
        validators = kind.__pydantic_decorators__.model_validators.values()
        if any(validator.info.mode != "after" for validator in validators):
            schema.setdefault("additionalProperties", True)  # its own code may read any field
        config = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
        by_name = config.get("populate_by_name") or config.get("validate_by_name")
        aliases: dict[str, str] = {}
        for name, field in kind.__pydantic_fields__.items():
            choices = getattr(field.validation_alias, "choices", [field.validation_alias])
            accepted = [getattr(choice, "path", [choice])[0] for choice in choices if choice]
            accepted += [name] * bool(by_name or not self.by_alias)
            listed = next((one for one in accepted if one in schema["properties"]), name)
            aliases |= {one: listed for one in accepted if one != listed}
        return schema | {ALIASES: aliases} if aliases else schema
