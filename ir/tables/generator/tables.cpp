// Dumps what LLVM 22 knows about AMDGPU processors and opcodes as four tables.
// docs/architecture.md describes their columns.

#include "llvm/Config/llvm-config.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCObjectFileInfo.h"
#include "llvm/MC/MCParser/MCAsmParser.h"
#include "llvm/MC/MCParser/MCTargetAsmParser.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCStreamer.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/TargetParser.h"
#include <fstream>
#include <map>
#include <regex>
#include <set>

using namespace llvm;
using std::string;

// LLVM does not install the AMDGPU back end's headers, so its entry points are declared here.
namespace llvm {
struct AMDGPUTargetStreamer {
  static unsigned getElfMach(StringRef);
};
namespace AMDGPU {
enum class OpName : uint8_t;
OpName getOperandIdxName(uint16_t, int16_t);
int getMCOpcode(uint16_t, unsigned);
bool getMAIIsDGEMM(unsigned);
bool getMAIIsGFX940XDL(unsigned);
bool getWMMAIsXDL(unsigned);
bool isVOPD(unsigned);
int getFPDstSelType(unsigned);
std::pair<unsigned, unsigned> getVOPDComponents(unsigned);
std::pair<const OpName *, const OpName *> getVGPRLoweringOperandTables(const MCInstrDesc &);
} // namespace AMDGPU
} // namespace llvm

static const Triple TheTriple("amdgcn-amd-amdhsa");
static const Target *TheTarget;
static const MCInstrInfo *Instrs;
static const MCRegisterInfo *Regs;
static const MCAsmInfo *AsmInfo;
static std::map<string, unsigned> ByName;
static std::map<int, string> FieldNames;
static std::vector<string> Processors;

// Bits of MCInstrDesc::TSFlags, from SIDefines.h.
static const std::map<int, string> FlagBits = {
    {0, "salu"},         {1, "valu"},           {6, "sopp"},         {9, "vopc"},
    {10, "vop3"},        {12, "vop3p"},         {13, "vintrp"},      {14, "sdwa"},
    {15, "dpp"},         {16, "trans"},         {17, "mubuf"},       {18, "mtbuf"},
    {19, "smem"},        {20, "mimg"},          {21, "vimage"},      {22, "vsample"},
    {23, "exp"},         {24, "flat"},          {25, "ds"},          {26, "spill"},
    {28, "ldsdir"},      {29, "vinterp"},       {34, "uses_lgkm"},   {38, "uses_tensor"},
    {39, "scalar_store"}, {41, "uses_async"},   {51, "global"},      {53, "fp_atomic"},
    {54, "mai"},         {55, "dot"},           {56, "scratch"},     {57, "atomic_noret"},
    {58, "atomic_ret"},  {59, "wmma"},          {60, "tied_unread"}, {62, "gws"},
    {63, "swmmac"}};

// LLVM numbers its operand names and keeps no text for them: each is named by a place where it occurs.
static const struct {
  const char *Name, *Opcode;
  int Index;
} Anchors[] = {
    {"vdst", "V_MOV_B32_e32", 0},          {"src0", "V_MOV_B32_e32", 1},
    {"src1", "V_ADD_U32_e32", 2},          {"src2", "V_ADD3_U32_e64", 3},
    {"src3", "EXP", 4},                    {"tgt", "EXP", 0},
    {"vdata", "BUFFER_ATOMIC_ADD_ADDR64", 0}, {"vaddr", "BUFFER_ATOMIC_ADD_ADDR64", 1},
    {"srsrc", "BUFFER_ATOMIC_ADD_ADDR64", 2}, {"soffset", "BUFFER_ATOMIC_ADD_ADDR64", 3},
    {"offset", "BUFFER_ATOMIC_ADD_ADDR64", 4}, {"cpol", "BUFFER_ATOMIC_ADD_ADDR64", 5},
    {"old", "BUFFER_ATOMIC_ADD_ADDR64_RTN", 1}, {"swz", "BUFFER_LOAD_DWORDX2_ADDR64", 6},
    {"saddr", "GLOBAL_ATOMIC_OR_SADDR_RTN", 3}, {"addr", "DS_ADD_F32", 0},
    {"data0", "DS_ADD_F32", 1},            {"gds", "DS_ADD_F32", 3},
    {"data1", "DS_CMPST_RTN_F32", 3},      {"waitvdst", "DS_DIRECT_LOAD", 1},
    {"waitvsrc", "DS_DIRECT_LOAD", 2},     {"offset0", "DS_READ2ST64_B32", 2},
    {"offset1", "DS_READ2ST64_B32", 3},    {"old", "DS_READ_I8_D16", 4},
    {"src0_modifiers", "V_FMA_F32_e64", 1}, {"src1_modifiers", "V_FMA_F32_e64", 3},
    {"src2_modifiers", "V_FMA_F32_e64", 5}, {"clamp", "V_FMA_F32_e64", 7},
    {"omod", "V_FMA_F32_e64", 8},          {"sdst", "S_MOV_B32", 0},
    {"sdst", "SI_CALL", 0},                {"simm16", "S_MOVK_I32", 1},
    {"sdata", "S_ATC_PROBE_BUFFER_IMM", 0}, {"sbase", "S_ATC_PROBE_BUFFER_IMM", 1},
    {"old", "S_BITSET0_B32", 2},           {"imm", "S_FMAAK_F32", 3},
    {"format", "TBUFFER_LOAD_FORMAT_X_ADDR64", 5}, {"old", "V_ADD3_U32_e64_dpp", 1},
    {"dpp_ctrl", "V_ADD3_U32_e64_dpp", 5}, {"row_mask", "V_ADD3_U32_e64_dpp", 6},
    {"bank_mask", "V_ADD3_U32_e64_dpp", 7}, {"bound_ctrl", "V_ADD3_U32_e64_dpp", 8},
    {"dst_sel", "V_ADDC_U32_sdwa", 6},     {"dst_unused", "V_ADDC_U32_sdwa", 7},
    {"src0_sel", "V_ADDC_U32_sdwa", 8},    {"src1_sel", "V_ADDC_U32_sdwa", 9},
    {"op_sel", "V_PK_FMA_F32", 8},         {"bitop3", "V_BITOP3_B16_e64", 7},
    {"waitexp", "V_INTERP_P2_F16_F32_inreg_fake16", 9},
    {"cbsz", "V_MFMA_F32_16X16X128_F8F6F4_f4_f4_e64", 4},
    {"blgp", "V_MFMA_F32_16X16X128_F8F6F4_f4_f4_e64", 5},
    {"scale0", "V_MFMA_SCALE_F32_16X16X128_F8F6F4_f4_f4_e64", 6},
    {"scale1", "V_MFMA_SCALE_F32_16X16X128_F8F6F4_f4_f4_e64", 7},
    {"vdst1", "V_PERMLANE16_SWAP_B32_e32", 1}, {"vdst1", "V_SWAP_B16", 1},
    {"vaddr", "TENSOR_LOAD_TO_LDS", 0},    {"vaddr1", "TENSOR_LOAD_TO_LDS", 1},
    {"vaddr2", "TENSOR_LOAD_TO_LDS", 2},   {"vaddr3", "TENSOR_LOAD_TO_LDS", 3},
    {"srsrc", "IMAGE_SAMPLE_C_CL_nortn_V4_gfx12", 4},
    {"dmask", "IMAGE_ATOMIC_ADD_FLT_NORTN_V1_V1_gfx12", 3},
    {"tfe", "IMAGE_ATOMIC_ADD_FLT_NORTN_V1_V1_gfx12", 8},
    {"lwe", "IMAGE_ATOMIC_ADD_NORTN_V1_V1_gfx10", 10},
    {"ssamp", "IMAGE_GATHER4H_V2_V1", 3},  {"ssamp", "IMAGE_GATHER4H_V2_V1_gfx12", 3}};

// One processor per way of printing, and the encoding families (SIDefines.h) that it uses, best first.
static const struct {
  int Major;
  const char *Cpu;
  std::vector<unsigned> Families;
} Dialects[] = {{6, "gfx600", {0}},          {7, "gfx700", {0}},
                {8, "gfx803", {4, 2, 1}},    {9, "gfx908", {5, 3, 1}},
                {9, "gfx90a", {8, 5, 3, 1}}, {9, "gfx950", {9, 8, 5, 3, 1}},
                {10, "gfx1030", {7, 6}},     {11, "gfx1100", {10}},
                {12, "gfx1200", {11}},       {12, "gfx1250", {12, 11}}};

static string join(const std::vector<string> &Words, const char *Gap = " ") {
  string Text;
  for (const string &Word : Words)
    Text += (Text.empty() ? "" : Gap) + Word;
  return Text;
}

static std::unique_ptr<MCSubtargetInfo> subtarget(StringRef Cpu, StringRef Features = "") {
  return std::unique_ptr<MCSubtargetInfo>(TheTarget->createMCSubtargetInfo(TheTriple, Cpu, Features));
}

static int fieldId(unsigned Opcode, int Index) { return (int)AMDGPU::getOperandIdxName(Opcode, Index); }

static string fieldName(unsigned Opcode, int Index) {
  auto Known = FieldNames.find(fieldId(Opcode, Index));
  return Known == FieldNames.end() ? "other" : Known->second;
}

static const MCRegisterClass *registerClass(const MCOperandInfo &Operand) {
  int Id = Operand.RegClass < 0 ? -1 : Instrs->getOpRegClassID(Operand, 0);
  for (unsigned Mode = 1; Id < 0 && Operand.RegClass >= 0 && Mode < 4; ++Mode)
    Id = Instrs->getOpRegClassID(Operand, Mode);
  return Id < 0 ? nullptr : &Regs->getRegClass(Id);
}

// d: result, r: register, x: register or immediate, i: immediate.
static char kind(const MCInstrDesc &Desc, int Index) {
  const MCOperandInfo &Operand = Desc.operands()[Index];
  if (Index < Desc.getNumDefs())
    return 'd';
  if (!registerClass(Operand))
    return Operand.OperandType == MCOI::OPERAND_UNKNOWN || Desc.getOpcode() < ByName["G_ADD"] ? 'x' : 'i';
  return Operand.OperandType == MCOI::OPERAND_REGISTER ? 'r' : 'x';
}

// Passes of a matrix instruction by processor; 0 where they depend on its operands.
static string passes(const MCInstrDesc &Desc) {
  std::vector<string> Words;
  for (const char *Cpu : {"gfx908", "gfx90a", "gfx942", "gfx950", "gfx1250"}) {
    static std::map<string, std::unique_ptr<MCSubtargetInfo>> Cache;
    auto &Sub = Cache[Cpu] ? Cache[Cpu] : Cache[Cpu] = subtarget(Cpu);
    const MCSchedClassDesc *Class = Sub->getSchedModel().getSchedClassDesc(Desc.getSchedClass());
    if (Class->isValid() && !Class->isVariant())
      Words.push_back(string(Cpu) + "=" + std::to_string(MCSchedModel::computeInstrLatency(*Sub, *Class)));
  }
  return join(Words);
}

static string flags(unsigned Opcode) {
  const MCInstrDesc &Desc = Instrs->get(Opcode);
  std::vector<string> Words;
  for (auto &[Bit, Name] : FlagBits)
    if (Desc.TSFlags >> Bit & 1)
      Words.push_back(Name);
  bool Mai = Desc.TSFlags >> 54 & 1, Wmma = (Desc.TSFlags >> 59 & 1) || Desc.TSFlags >> 63;
  const std::pair<bool, const char *> More[] = {
      {Desc.mayLoad(), "loads"},
      {Desc.mayStore(), "stores"},
      {Desc.isBranch(), "branch"},
      {Desc.isCall(), "call"},
      {Desc.isReturn(), "returns"},
      {Desc.isBarrier(), "no_fall_through"},
      {Desc.isMetaInstruction(), "meta"},
      {Desc.isCompare(), "compare"},
      {Desc.hasUnmodeledSideEffects(), "side_effects"},
      {Mai && AMDGPU::getMAIIsDGEMM(Opcode), "dgemm"},
      {(Mai && AMDGPU::getMAIIsGFX940XDL(Opcode)) || (Wmma && AMDGPU::getWMMAIsXDL(Opcode)), "xdl_unit"},
      {AMDGPU::getFPDstSelType(Opcode) == 1, "fp4_result"},
      {AMDGPU::getFPDstSelType(Opcode) == 2, "fp8_result"}};
  for (auto &[Set, Name] : More)
    if (Set)
      Words.push_back(Name);
  // A pseudo-instruction that no processor encodes is expanded before emission.
  bool Encoded = !Desc.isPseudo();
  for (unsigned Family = 0; Family <= 12; ++Family)
    Encoded |= (uint16_t)AMDGPU::getMCOpcode(Opcode, Family) != UINT16_MAX;
  if (!Encoded)
    Words.push_back("pseudo");
  return join(Words);
}

// Which two bits of s_set_vgpr_msb extend this operand's register number, or -1.
static int bank(const MCInstrDesc &Desc, int Index) {
  static const std::regex Scaled(".*_LD_SCALE.*|V_WMMA_SCALE.*");
  bool Special = std::regex_match(Instrs->getName(Desc.getOpcode()).str(), Scaled);
  bool Vector = Desc.TSFlags & (0b111 << 7 | 1 << 10 | 1 << 12 | 1 << 14 | 1 << 15 | 1 << 17 | 1 << 18 | 3 << 24);
  if (!Vector)
    return -1;
  const AMDGPU::OpName *Table =
      AMDGPU::getVGPRLoweringOperandTables(Special ? Instrs->get(ByName["V_FMA_F32_e64"]) : Desc).first;
  for (int Slot = 0; Table && Slot < 4; ++Slot)
    if ((int)Table[Slot] == fieldId(Desc.getOpcode(), Index) && registerClass(Desc.operands()[Index]))
      return Slot;
  return -1;
}

static string shape(unsigned Opcode) {
  const MCInstrDesc &Desc = Instrs->get(Opcode);
  std::vector<string> Operands, Implicit;
  for (int Index = 0; Index < Desc.getNumOperands(); ++Index) {
    string Word = fieldName(Opcode, Index) + ":" + kind(Desc, Index);
    if (int Tied = Desc.getOperandConstraint(Index, MCOI::TIED_TO); Tied >= 0)
      Word += "=" + std::to_string(Tied);
    if (int Bank = bank(Desc, Index); Bank >= 0)
      Word += "@" + std::to_string(Bank);
    Operands.push_back(Word);
  }
  for (MCPhysReg Reg : Desc.implicit_uses())
    Implicit.push_back(StringRef(Regs->getName(Reg)).lower() + ":r");
  for (MCPhysReg Reg : Desc.implicit_defs())
    Implicit.push_back(StringRef(Regs->getName(Reg)).lower() + ":d");
  bool Matrix = Desc.TSFlags & (1ull << 54 | 1ull << 59 | 1ull << 63);
  return flags(Opcode) + "\t" + join(Operands) + "\t" + join(Implicit) + "\t" + (Matrix ? passes(Desc) : "");
}

// Image opcodes differ by the width of their data, which the operand shows anyway.
static string tableName(unsigned Opcode) {
  static const std::regex DataWidth("^(IMAGE_.*?)_V\\d+(_V\\d+.*)");
  return std::regex_replace(Instrs->getName(Opcode).str(), DataWidth, "$1$2");
}

static string print(MCInstPrinter &Printer, const MCSubtargetInfo &Sub, const MCInst &Inst) {
  string Text;
  raw_string_ostream Stream(Text);
  Printer.printInst(&Inst, 0, "", Sub, Stream);
  static const std::regex Comment("/\\*.*?\\*/");
  return StringRef(std::regex_replace(Text, Comment, "")).trim().str();
}

// Splits an instruction into its mnemonic, its operands, and the words after the last operand.
static std::vector<string> split(const string &Text, std::vector<string> &Trailing) {
  std::vector<string> Parts(1);
  int Depth = 0;
  bool AfterComma = false, InTrailing = false;
  for (char Letter : Text) {
    Depth += (Letter == '[' || Letter == '(') - (Letter == ']' || Letter == ')');
    if (!Depth && Letter == ',') {
      AfterComma = true;
    } else if (!Depth && Letter == ' ') {
      InTrailing |= !AfterComma && Parts.size() > 1;
      (InTrailing ? Trailing : Parts).emplace_back();
      AfterComma = false;
    } else {
      (InTrailing ? Trailing : Parts).back() += Letter;
    }
  }
  return Parts;
}

// The registers that an operand takes: `m` for a lane mask, `-` for none, or else its words and its files.
static string registers(const MCOperandInfo &Operand) {
  std::set<unsigned> Bits;
  std::set<char> Files;
  for (unsigned Mode = 0; Operand.RegClass >= 0 && Mode < 4; ++Mode) {
    int Id = Instrs->getOpRegClassID(Operand, Mode);
    if (Id < 0)
      continue;
    Bits.insert(Regs->getRegClass(Id).getSizeInBits());
    for (MCPhysReg Reg : Regs->getRegClass(Id)) {
      StringRef Name = Regs->getName(Reg);
      Files.insert(Name.starts_with("VGPR") ? 'v' : Name.starts_with("AGPR") ? 'a' : 's');
    }
  }
  if (Bits.empty())
    return "-";
  // Where VGPRs must be aligned, the word of a GWS instruction has the class of a pair, but is written as one register.
  if ((Bits.size() > 1 && Files.count('s')) || *Bits.begin() == 1)
    return "m";
  return std::to_string((*Bits.begin() + 31) / 32) + string(Files.begin(), Files.end());
}

struct Syntax {
  string Mnemonic, Parts, Registers;
};

// How `Real` is written: for each printed operand, the operand of `Named` that it is, or its fixed text.
// Each operand is found by changing it and seeing which part of the printed text changes.
static Syntax syntax(MCInstPrinter &Printer, const MCSubtargetInfo &Sub, unsigned Real, unsigned Named) {
  const MCInstrDesc &Desc = Instrs->get(Real), &NamedDesc = Instrs->get(Named);
  auto build = [&](int Changed) {
    MCInst Inst;
    Inst.setOpcode(Real);
    for (int Index = 0; Index < Desc.getNumOperands(); ++Index) {
      const MCRegisterClass *Class = registerClass(Desc.operands()[Index]);
      bool Other = Index == Changed;
      Inst.addOperand(Class ? MCOperand::createReg(Class->getRegister(Other && Class->getNumRegs() > 1))
                            : MCOperand::createImm(Other));
    }
    return print(Printer, Sub, Inst);
  };
  std::vector<string> Trailing, Ignored;
  std::vector<string> Base = split(build(-1), Trailing), Slots(Base.begin() + 1, Base.end());
  std::vector<bool> Found(Slots.size());
  std::vector<string> Taken(Slots.size(), "-");
  for (string &Slot : Slots)
    Slot = Slot == "off" ? "off" : StringRef(Slot).starts_with("vcc") ? "vcc" : Slot == "null" ? "null" : "?";
  for (int Index = 0; Index < Desc.getNumOperands(); ++Index) {
    string Field = fieldName(Real, Index);
    if (StringRef(Field).ends_with("_modifiers") || Field == "op_sel")
      continue;
    std::vector<string> Parts = split(build(Index), Ignored);
    for (size_t At = 1; At < Base.size() && Parts.size() == Base.size(); ++At) {
      if (Parts[At] == Base[At] || Found[At - 1])
        continue;
      // Some encoded opcodes name no operands; theirs are in the pseudo-instruction's order.
      int Match = Field == "other" && Index < NamedDesc.getNumOperands() ? Index : -1;
      for (int Other = NamedDesc.getNumOperands() - 1; Other >= 0; --Other)
        if (fieldId(Named, Other) == fieldId(Real, Index) && fieldId(Real, Index) != fieldId(ByName["PHI"], 0))
          Match = Other;
      if (Match >= 0)
        Slots[At - 1] = std::to_string(Match), Found[At - 1] = true, Taken[At - 1] = registers(Desc.operands()[Index]);
    }
  }
  // An instruction without operands shows its first modifier in an operand's place.
  if (!Slots.empty() && (Base.back() == "gds" || Base.back() == "lds"))
    Slots.pop_back(), Taken.pop_back();
  std::vector<string> Keywords;
  for (const string &Word : Trailing)
    if (Word == "offen" || Word == "idxen" || Word == "addr64" || Word == "lds" || Word == "tfe")
      Keywords.push_back(Word);
  // The matrix instructions of RDNA have other widths for each size of wave.
  for (string Size : {"w32", "w64"})
    if (Desc.TSFlags & (1ull << 59 | 1ull << 63) && Instrs->getName(Real).contains("_" + Size))
      Taken.push_back(Size);
  return {Base[0], join(Slots) + "\t" + join(Keywords), join(Taken)};
}

// Which of `Mnemonics` the assembler knows for `Cpu`, aliases included.
static std::vector<bool> accepted(const string &Cpu, StringRef Features, const std::vector<string> &Mnemonics) {
  auto Sub = subtarget(Cpu, Features);
  std::vector<bool> Known(Mnemonics.size(), true);
  SourceMgr Source;
  string Text = join(Mnemonics, "\n") + "\n";
  Source.AddNewSourceBuffer(MemoryBuffer::getMemBuffer(Text), SMLoc());
  Source.setDiagHandler(
      [](const SMDiagnostic &Message, void *Known) {
        if (Message.getMessage().contains("not supported") || Message.getMessage().contains("invalid instruction"))
          (*(std::vector<bool> *)Known)[Message.getLineNo() - 1] = false;
      },
      &Known);
  MCContext Context(TheTriple, AsmInfo, Regs, Sub.get(), &Source);
  std::unique_ptr<MCObjectFileInfo> Files(TheTarget->createMCObjectFileInfo(Context, false));
  Context.setObjectFileInfo(Files.get());
  std::unique_ptr<MCStreamer> Streamer(TheTarget->createNullStreamer(Context));
  std::unique_ptr<MCAsmParser> Parser(createMCAsmParser(Source, Context, *Streamer, *AsmInfo));
  MCTargetOptions Options;
  std::unique_ptr<MCTargetAsmParser> Amdgpu(TheTarget->createMCAsmParser(*Sub, *Parser, *Instrs, Options));
  Parser->setTargetParser(*Amdgpu);
  Parser->Run(false, true);
  return Known;
}

static std::ofstream table(const string &Folder, const char *Name) {
  std::ofstream File(Folder + "/" + Name);
  File << "# Generated by generator/generate from LLVM " LLVM_VERSION_STRING
          " (https://llvm.org, Apache-2.0 WITH LLVM-exception). Do not edit.\n";
  return File;
}

static void writeProcessors(const string &Folder) {
  std::ofstream File = table(Folder, "processors.tsv");
  auto Any = subtarget("gfx900");
  for (const SubtargetSubTypeKV &Cpu : Any->getAllProcessorDescriptions()) {
    StringRef Canonical = AMDGPU::getArchNameAMDGCN(AMDGPU::parseArchAMDGCN(Cpu.Key));
    if (Canonical == Cpu.Key)
      Processors.push_back(Cpu.Key);
  }
  for (const string &Cpu : Processors) {
    std::vector<string> Aliases, Features;
    for (const SubtargetSubTypeKV &Other : Any->getAllProcessorDescriptions())
      if (Other.Key != Cpu && AMDGPU::getArchNameAMDGCN(AMDGPU::parseArchAMDGCN(Other.Key)) == Cpu)
        Aliases.push_back(Other.Key);
    auto Sub = subtarget(Cpu);
    for (const SubtargetFeatureKV &Feature : Sub->getAllProcessorFeatures())
      if (Sub->hasFeature(Feature.Value))
        Features.push_back(Feature.Key);
    File << Cpu << "\t" << join(Aliases) << "\t" << AMDGPU::getIsaVersion(Cpu).Major << "\t"
         << AMDGPUTargetStreamer::getElfMach(Cpu) << "\t" << join(Features) << "\n";
  }
  std::vector<string> All;
  for (const SubtargetFeatureKV &Feature : Any->getAllProcessorFeatures())
    All.push_back(Feature.Key);
  File << "*\t\t0\t0\t" << join(All) << "\n";
}

// The opcode that MIR uses for an encoded opcode that no pseudo-instruction maps to.
static unsigned namedForm(unsigned Real) {
  static const std::regex Suffix("_(w32|w64|gfx\\d+a?|vi|si|ci|dpp8?|t16|fake16)$");
  string Name = Instrs->getName(Real).str();
  if (StringRef(Name).starts_with("IMAGE_"))
    return Real;
  bool Dpp = Name.find("_dpp") != string::npos;
  for (string Last; Last != Name; Last = std::exchange(Name, std::regex_replace(Name, Suffix, ""))) {
    for (const char *Form : {"_dpp", "_e32_dpp", "", "_e32", "_e64"}) {
      auto Match = ByName.find(Name + Form);
      if (Match != ByName.end() && Instrs->get(Match->second).isPseudo() &&
          Dpp == (Match->first.find("_dpp") != string::npos))
        return Match->second;
    }
  }
  return Real;
}

// Returns the opcodes that the rows refer to.
static std::set<unsigned> writeMnemonics(const string &Folder) {
  struct Form {
    unsigned Opcode;
    std::set<int> Majors;
    std::set<string> Registers;
  };
  std::map<string, std::map<string, Form>> Rows;
  std::set<unsigned> Mapped, Used;
  auto add = [&](MCInstPrinter &Printer, const MCSubtargetInfo &Sub, int Major, unsigned Real, unsigned Named) {
    auto [Mnemonic, Parts, Registers] = syntax(Printer, Sub, Real, Named);
    if (Mnemonic.empty() || !islower(Mnemonic[0]))
      return;
    // Forms that print alike and have the same traits are one row, under the plainest name.
    auto &Row = Rows[Mnemonic].try_emplace(Parts + "\n" + shape(Named), Form{Named, {}, {}}).first->second;
    if (Instrs->getName(Named).size() < Instrs->getName(Row.Opcode).size())
      Row.Opcode = Named;
    Row.Majors.insert(Major);
    Row.Registers.insert(Registers);
  };
  std::unique_ptr<MCInstPrinter> Printer(TheTarget->createMCInstPrinter(TheTriple, 0, *AsmInfo, *Instrs, *Regs));
  for (auto &Dialect : Dialects) {
    auto Sub = subtarget(Dialect.Cpu);
    std::map<unsigned, unsigned> Pseudos;
    auto rank = [&](unsigned Opcode) { return Instrs->getName(Opcode).size(); };
    for (unsigned Opcode = 0; Opcode < Instrs->getNumOpcodes(); ++Opcode) {
      for (unsigned Family : Dialect.Families) {
        uint16_t Real = AMDGPU::getMCOpcode(Opcode, Family);
        if (Real == UINT16_MAX || AMDGPU::isVOPD(Real))
          continue;
        // gfx11's interpolation has the encoding name of an older pseudo-instruction with other operands.
        if ((Instrs->get(Real).TSFlags ^ Instrs->get(Opcode).TSFlags) >> 29 & 1)
          continue;
        Mapped.insert(Real);
        // LDS instructions read M0 before gfx9, and have a twin that does not for later processors.
        string Name = Instrs->getName(Opcode).str();
        if (StringRef(Name).starts_with("DS_") &&
            (StringRef(Name).ends_with("_agpr") ||
             (Dialect.Major >= 9 ? ByName.count(Name + "_gfx9") : StringRef(Name).ends_with("_gfx9"))))
          break;
        if (!Pseudos.count(Real) || rank(Opcode) < rank(Pseudos[Real]))
          Pseudos[Real] = Opcode;
        break;
      }
    }
    for (auto [Real, Pseudo] : Pseudos)
      add(*Printer, *Sub, Dialect.Major, Real, Pseudo);
  }
  static const std::regex Generation(".*_gfx(1[0-2])(50)?(_.*)?");
  for (unsigned Real = ByName["G_ADD"]; Real < Instrs->getNumOpcodes(); ++Real) {
    string Name = Instrs->getName(Real).str();
    if (Instrs->get(Real).isPseudo() || Mapped.count(Real) || AMDGPU::isVOPD(Real) || Name.find("_nsa") != string::npos)
      continue;
    std::smatch Match;
    bool Recent = std::regex_match(Name, Match, Generation);
    int Major = Recent ? std::stoi(Match[1]) : 9;
    static std::map<string, std::unique_ptr<MCSubtargetInfo>> Cache;
    string Cpu = !Recent ? "gfx908" : Match[2].matched ? "gfx1250" : Major == 10 ? "gfx1030" : "gfx" + Match[1].str() + "00";
    auto &Sub = Cache[Cpu] ? Cache[Cpu] : Cache[Cpu] = subtarget(Cpu);
    // gfx12 writes several address registers as a list, which the reader expands by itself.
    bool List = false;
    for (int Index = 0; Index < Instrs->get(Real).getNumOperands(); ++Index)
      List |= StringRef(Name).starts_with("IMAGE_") && fieldName(Real, Index) == "vaddr1" && Name.find("BVH") == string::npos;
    if (!List)
      add(*Printer, *Sub, Major, Real, namedForm(Real));
  }

  std::vector<string> Mnemonics;
  for (auto &Row : Rows)
    Mnemonics.push_back(Row.first);
  std::vector<uint64_t> Where(Rows.size());
  for (size_t Cpu = 0; Cpu < Processors.size(); ++Cpu) {
    bool TwoSizes = AMDGPU::getIsaVersion(Processors[Cpu]).Major >= 10;
    for (const char *Features : {"", "+real-true16", "+wavefrontsize64,-wavefrontsize32,-real-true16"}) {
      if (*Features && !TwoSizes)
        continue;
      std::vector<bool> Known = accepted(Processors[Cpu], Features, Mnemonics);
      for (size_t At = 0; At < Known.size(); ++At)
        Where[At] |= uint64_t(Known[At]) << Cpu;
    }
  }
  std::ofstream File = table(Folder, "mnemonics.tsv");
  for (size_t At = 0; At < Mnemonics.size(); ++At) {
    if (!Where[At])
      continue;
    File << Mnemonics[At] << "\t" << std::hex << Where[At] << std::dec;
    for (auto &[Key, Row] : Rows[Mnemonics[At]]) {
      std::vector<string> Majors;
      for (int Major : Row.Majors)
        Majors.push_back(std::to_string(Major));
      string Parts = Key.substr(0, Key.find('\n'));
      Parts[Parts.find('\t')] = ';';
      File << "\t" << tableName(Row.Opcode) << ";" << join(Majors) << ";" << Parts << ";"
           << join({Row.Registers.begin(), Row.Registers.end()}, ",");
      Used.insert(Row.Opcode);
    }
    File << "\n";
  }
  return Used;
}

static void writeOpcodes(const string &Folder, const std::set<unsigned> &Used) {
  std::map<string, string> Opcodes;
  std::map<string, int> Shapes;
  for (unsigned Opcode = 0; Opcode < Instrs->getNumOpcodes(); ++Opcode) {
    string Name = tableName(Opcode);
    // Instruction selection makes a move with DPP8 in its final encoding.
    bool IsSelected = StringRef(Name).starts_with("IMAGE_") || StringRef(Name).starts_with("V_MOV_B32_dpp8");
    bool InMir = Instrs->get(Opcode).isPseudo() || IsSelected || Used.count(Opcode);
    if (InMir && !StringRef(Name).starts_with("G_") && !AMDGPU::isVOPD(Opcode))
      Shapes[Opcodes[Name] = shape(Opcode)];
  }
  std::ofstream ShapeFile = table(Folder, "shapes.tsv"), OpcodeFile = table(Folder, "opcodes.tsv");
  int Count = 0;
  for (auto &[Shape, Number] : Shapes) {
    Number = Count++;
    ShapeFile << Shape << "\n";
  }
  for (auto &[Name, Shape] : Opcodes)
    OpcodeFile << Name << "\t" << Shapes[Shape] << "\n";
}

int main(int Count, char **Arguments) {
  if (Count != 2)
    return errs() << "usage: tables FOLDER\n", 2;
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmParser();
  string Error;
  TheTarget = TargetRegistry::lookupTarget(TheTriple, Error);
  Instrs = TheTarget->createMCInstrInfo();
  Regs = TheTarget->createMCRegInfo(TheTriple);
  AsmInfo = TheTarget->createMCAsmInfo(*Regs, TheTriple, MCTargetOptions());
  for (unsigned Opcode = 0; Opcode < Instrs->getNumOpcodes(); ++Opcode)
    ByName[Instrs->getName(Opcode).str()] = Opcode;
  for (auto &Anchor : Anchors)
    FieldNames[fieldId(ByName.at(Anchor.Opcode), Anchor.Index)] = Anchor.Name;
  writeProcessors(Arguments[1]);
  writeOpcodes(Arguments[1], writeMnemonics(Arguments[1]));
}
