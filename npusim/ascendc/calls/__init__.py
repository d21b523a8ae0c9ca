"""What the headers call as "ascendc.<module>.<function>": all that is more than one call of the lowering."""
